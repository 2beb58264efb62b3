"""Carry a trained cell over to another set of labels."""

from collections.abc import Sequence

import torch
from torch import Tensor

from streamer.training.data.texts import TONES
from streamer.training.nets.baseline_filter import STRENGTHS
from streamer.training.nets.cell import Cell
from streamer.training.recipe import Variant

_NEW_LABEL_DISTANCE = 2.0  # how far a new label is set from all the known ones
_NEW_LABEL_TONES = 0.3  # its share in the tones of the labels that it was taken for
_NAMED_TONE = 4.0  # its share in a tone of its own name
# Tensors with a row for each label.
_BY_LABEL = (
    "voice.correction.3.weight",
    "voice.correction.3.bias",
    "text.correction.3.weight",
    "text.correction.3.bias",
    "text.persistence",
    "fusion.voice_calibration.bias",
)
_BY_LABEL_TWICE = ("joint.correction.3.weight", "joint.correction.3.bias")


def relabel(
    cell: Cell, labels: Sequence[str], mixing: Tensor, known: Tensor, variant: Variant
) -> Cell:
    """A cell for `labels`, each of which starts as a mixture of the old ones.

    `mixing` is (new labels, old labels), with rows that sum to one. `known` is true for the labels
    that the old cell has too.
    """
    weights, identity = cell.state_dict(), torch.eye(len(labels))
    transitions = weights["filter.transition_logits"]
    shifting = mixing @ transitions @ mixing.T * (1 - identity)
    staying = (transitions.diagonal(dim1=1, dim2=2) @ mixing.T).diag_embed()
    embedding = weights["voice.embedding.0.weight"].split(cell.voice.input_sizes, 1)
    by_feature, by_label, by_last_label, singles = embedding
    temperature = weights["fusion.voice_calibration.weight"].diagonal().mean()
    unlabelled, by_voice_label = weights["joint.correction.0.weight"].split(
        cell.joint.input_sizes, 1
    )
    for_voice_and_text = torch.block_diag(mixing, mixing)
    offsets = _mix_offsets(weights["filter.offsets"], mixing, known)

    weights |= {name: mixing @ weights[name] for name in _BY_LABEL}
    weights |= {name: for_voice_and_text @ weights[name] for name in _BY_LABEL_TWICE}
    weights |= {
        "joint.correction.0.weight": torch.cat((unlabelled, by_voice_label @ mixing.T), 1),
        "filter.offsets": offsets,
        "filter.initial_logits": weights["filter.initial_logits"] @ mixing.T,
        "filter.transition_logits": shifting + staying,
        "filter.log_observation_noise": mixing @ weights["filter.log_observation_noise"],
        "voice.embedding.0.weight": torch.cat(
            (by_feature, by_label @ mixing.T, by_last_label @ mixing.T, singles), 1
        ),
        "text.tone_label_logits": _mix_tones(
            weights["text.tone_label_logits"], labels, mixing, known
        ),
        "fusion.voice_calibration.weight": temperature * identity,
    }
    relabelled = Cell(offsets[0], cell.rnn.width, variant)
    relabelled.load_state_dict(relabelled.state_dict() | weights)  # a listener's GRU starts afresh
    return relabelled


def _mix_offsets(old: Tensor, mixing: Tensor, known: Tensor) -> Tensor:
    """Each new label also gets a direction of its own: one that the old labels use least."""
    offsets, strengths = mixing @ old, torch.tensor(STRENGTHS)[:, None]
    directions = torch.linalg.svd(old.flatten(0, 1))[2].flip(0)
    for place, label in enumerate(torch.where(~known)[0]):
        offsets[:, label] += _NEW_LABEL_DISTANCE * strengths * directions[place % len(directions)]
    return offsets


def _mix_tones(old: Tensor, labels: Sequence[str], mixing: Tensor, known: Tensor) -> Tensor:
    shares = old.softmax(1) @ mixing.T * torch.where(known, 1, _NEW_LABEL_TONES)
    same_name = torch.tensor([[tone == label for label in labels] for tone in TONES])
    shares += _NAMED_TONE * same_name * ~known
    return (shares / shares.sum(1, keepdim=True)).log()
