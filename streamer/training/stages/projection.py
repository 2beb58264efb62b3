"""The voice projection: from thousands of features to the few that move with emotion alone.

It is a linear discriminant analysis in which all variation of calm speech counts as noise, whether
it is read aloud or spontaneous. Calm speech is never a class, so "not from the acted corpus" cannot
come to mean "neutral".
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from streamer.training.data.batches import NEUTRAL
from streamer.training.data.recordings import Recording
from streamer.training.nets.layers import fixed_linear
from streamer.training.recipe import ProjectionRecipe

_FOLDS = 4
_PERSONAL_STYLE = 0.3  # weight of each actor's own way with an emotion, against the corpus's way


def fit_projection(
    recordings: Sequence[Recording], recipe: ProjectionRecipe
) -> tuple[nn.Linear, list[Recording]]:
    """Give the projection, and the recordings as projected by one that never met their speaker.

    Those have the errors of new voices, which is what the cell must learn to live with.
    """
    acted = [recording for recording in recordings if recording.acted]
    rows = torch.cat([_whole(r) for r in acted])
    labels = torch.from_numpy(np.concatenate([r.label[~r.snippet] for r in acted]))
    centres = {int(label): rows[labels == label].mean(0) for label in labels.unique()}
    origin, scale = centres[NEUTRAL], rows.std(0) + 1e-3
    del rows

    folds = _assign_folds(recordings)
    weights = torch.tensor((1, recipe.ordinary, recipe.conversation))
    scatter = torch.zeros(_FOLDS, len(weights), len(origin), len(origin))  # by fold and kind
    counts = torch.zeros(_FOLDS, len(weights), 1, 1)
    errors: dict[tuple[int, int], list[Tensor]] = defaultdict(list)
    for recording, fold in zip(recordings, folds, strict=True):
        error = _errors(recording, centres, recipe.between_speakers)
        errors[fold, _kind(recording)].append(error / scale)
    while errors:
        place, parts = errors.popitem()
        error = torch.cat(parts)
        scatter[place], counts[place] = error.T @ error, len(error)

    def noise_factor(kept: list[int]) -> Tensor:
        """The Cholesky factor of the within-class covariance, from these folds."""
        by_kind = scatter[kept].sum(0) / counts[kept].sum(0).clamp(min=1)
        mixed = (weights[:, None, None] * by_kind).sum(0) / weights.sum()
        return torch.linalg.cholesky(mixed + recipe.shrinkage * torch.eye(len(origin)))

    root = noise_factor(list(range(_FOLDS)))
    whitened = torch.linalg.solve_triangular(root, (_emotion_offsets(acted) / scale).T, upper=False)
    signal = root @ torch.linalg.svd(whitened, full_matrices=False)[0][:, : recipe.size]

    def layer(kept: list[int]) -> nn.Linear:
        weight = torch.cholesky_solve(signal, noise_factor(kept)).T / scale
        if recipe.style:
            seen = [r for r, fold in zip(recordings, folds, strict=True) if fold in kept]
            weight = torch.cat((weight, recipe.style * _styles(seen, scale)))
        return fixed_linear(weight, -weight @ origin)

    held_out = [layer([f for f in range(_FOLDS) if f != fold]) for fold in range(_FOLDS)]
    projected = [project(held_out[f], r) for r, f in zip(recordings, folds, strict=True)]
    return layer(list(range(_FOLDS))), projected


def _styles(recordings: Sequence[Recording], scale: Tensor) -> Tensor:
    """Fisher's discriminants of read speech from the actors', and of conversation from read speech.

    Each puts its pair 1 apart. The first tells the cell that a voice is unlike those whose emotions
    the encoder learnt; the second, that it will vary much from turn to turn with no emotion.
    """
    parts = defaultdict(list)
    for recording in recordings:
        parts[_kind(recording)].append(_whole(recording) / scale)
    kinds = [torch.cat(parts[kind]) for kind in sorted(parts)]
    covariance = sum(rows.T.cov() for rows in kinds) / len(kinds)
    differences = torch.stack([rows.mean(0) for rows in kinds]).diff(dim=0)
    weights = torch.linalg.solve(covariance + torch.eye(len(scale)), differences.T).T
    return torch.linalg.solve(weights @ differences.T, weights) / scale


def _kind(recording: Recording) -> int:
    """Acted, read or spontaneous."""
    return 0 if recording.acted else 2 if recording.spontaneous else 1


def project(layer: nn.Linear, recording: Recording) -> Recording:
    return recording.with_vectors(layer(torch.from_numpy(recording.vectors).float()).numpy())


def _errors(recording: Recording, centres: dict[int, Tensor], between_speakers: float) -> Tensor:
    """Each turn less its label's centre. The part that is the same for all of them is rescaled."""
    labels = recording.label[~recording.snippet]
    errors = _whole(recording) - torch.stack([centres[max(label, NEUTRAL)] for label in labels])
    return errors + (between_speakers**0.5 - 1) * errors.mean(0)


def _whole(recording: Recording) -> Tensor:
    """The features of whole turns, without the snippets."""
    return torch.from_numpy(recording.vectors[~recording.snippet]).float()


def _assign_folds(recordings: Sequence[Recording]) -> list[int]:
    """Speech that is read aloud is held out by corpus, and all other by speaker."""
    numbers: dict[tuple[bool, bool], dict[str, int]] = defaultdict(dict)
    folds = []
    for recording in recordings:
        seen = numbers[recording.acted, recording.spontaneous]
        group = recording.speaker if recording.acted or recording.spontaneous else recording.corpus
        folds.append(seen.setdefault(group, len(seen)) % _FOLDS)
    return folds


def _emotion_offsets(acted: Sequence[Recording]) -> Tensor:
    """Rows whose scatter is the signal: how each emotion moves a corpus, and each actor."""
    groups: dict[tuple[str, str, int], list[Tensor]] = defaultdict(list)
    for recording in acted:
        rows, labels = _whole(recording), recording.label[~recording.snippet]
        for label in np.unique(labels):
            offset = rows[labels == label].mean(0) - rows.mean(0)
            groups[recording.corpus, recording.speaker, label].append(offset)
            groups[recording.corpus, "", label].append(offset)
    total = sum(map(len, groups.values())) / 2
    return torch.stack(
        [
            torch.stack(offsets).mean(0)
            * (len(offsets) / total * (_PERSONAL_STYLE if speaker else 1)) ** 0.5
            for (_, speaker, _), offsets in groups.items()
        ]
    )
