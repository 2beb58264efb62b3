"""Carry a trained step over to another set of labels, and to other recordings."""

from collections.abc import Sequence

import torch
from torch import Tensor

from streamer.training.baseline import STRENGTHS
from streamer.training.network import Cell
from streamer.training.recipe import Variant
from streamer.training.texts import TONES

_FOLDS = 4
_CENTRING = 0.6  # how much of a person's own mean is left to the cell's baseline
_RIDGE = 0.5  # for each feature, in turns of unit variance
_OWN_DIRECTION = 2.0  # how far a new label is set from all the known ones


def relabel(
    cell: Cell, mixes: Tensor, known: Tensor, labels: Sequence[str], variant: Variant
) -> Cell:
    """`mixes` is (new labels, old labels): what each was heard as. `known` ones keep their name."""
    old, (count, size) = cell.state_dict(), cell.filter.patterns.shape[1:]
    identity = torch.eye(len(labels))
    patterns = mixes @ old["filter.patterns"]
    # The directions that the old labels use least are free for the new ones.
    free = torch.linalg.svd(old["filter.patterns"].flatten(0, 1))[2].flip(0)
    for place, label in enumerate(torch.where(~known)[0]):
        patterns[:, label] += _OWN_DIRECTION * torch.tensor(STRENGTHS)[:, None] * free[place % size]
    changes = old["filter.changes"]
    staying = changes.diagonal(dim1=1, dim2=2) @ mixes.T
    before, scores, last_scores, after = old["utterance.0.weight"].tensor_split(
        (4 * size + 2, 4 * size + 2 + count, 4 * size + 2 + 2 * count), 1
    )
    meanings = old["meanings"].softmax(1) @ mixes.T * torch.where(known, 1, 0.3)
    meanings += 4 * torch.tensor([[tone == label for label in labels] for tone in TONES]) * ~known
    new = {
        "filter.patterns": patterns,
        "filter.first_belief": old["filter.first_belief"] @ mixes.T,
        "filter.changes": mixes @ changes @ mixes.T * (1 - identity) + staying.diag_embed(),
        "filter.log_noise": mixes @ old["filter.log_noise"],
        "utterance.0.weight": torch.cat(
            (before, scores @ mixes.T, last_scores @ mixes.T, after), 1
        ),
        "calibrate.weight": old["calibrate.weight"].diagonal().mean() * identity,
        "meanings": (meanings / meanings.sum(1, keepdim=True)).log(),
    }
    by_label = "classify.weight", "classify.bias", "calibrate.bias", "persist"
    new |= {n: mixes @ old[n] for n in (*by_label, "interpret.3.weight", "interpret.3.bias")}
    relabelled = Cell(patterns[0], cell.width, variant)
    relabelled.load_state_dict(old | new, strict=False)  # a listener's GRU starts afresh
    return relabelled


def refit_projection(
    voices: Tensor, errors: Tensor, weights: Tensor, groups: Tensor, people: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """A linear map from `voices` that makes up for `errors`, which are NaN where there is no label.

    A group is one person in one hearing. Give the map's weight and bias, and its values from maps
    that never met the person, since those have the errors that new voices will have.
    """
    labelled = ~errors[:, 0].isnan()
    mean, scale = voices[labelled].mean(0), voices[labelled].std(0, correction=0) + 1e-3
    rows = (voices - mean) / scale
    both, own = (
        torch.cat((rows, errors), 1)[labelled],
        groups[labelled].unique(return_inverse=True)[1],
    )
    weights = weights[labelled] / weights[labelled].mean()
    middle = (weights[:, None] * both).mean(0)
    sums = torch.zeros(int(own.max()) + 1, both.shape[1]).index_add(
        0, own, weights[:, None] * (both - middle)
    )
    both = both - middle - _CENTRING * (sums / own.bincount(weights)[:, None])[own]
    both *= weights[:, None].sqrt()
    size, folds = rows.shape[1], people % _FOLDS
    parts = [(part := both[folds[labelled] == fold])[:, :size].T @ part for fold in range(_FOLDS)]
    total, ridge = torch.stack(parts).sum(0), _RIDGE * size * torch.eye(size)

    def solve(products: Tensor) -> Tensor:
        return torch.cholesky_solve(
            products[:, size:], torch.linalg.cholesky(products[:, :size] + ridge)
        )

    held_out = torch.zeros_like(errors)
    for fold, part in enumerate(parts):
        held_out[folds == fold] = rows[folds == fold] @ solve(total - part) + middle[size:]
    weight = solve(total).T / scale
    return weight, middle[size:] - weight @ mean, held_out
