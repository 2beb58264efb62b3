"""The voice projection: from thousands of features to the few that move with emotion alone.

It is a linear discriminant analysis in which all variation of ordinary speech counts as noise.
Ordinary speech is never a class, so "not from the acted corpus" cannot come to mean "neutral".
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
    scatter = torch.zeros(_FOLDS, 2, len(origin), len(origin))  # by fold, and acted or ordinary
    counts = torch.zeros(_FOLDS, 2, 1, 1)
    for fold in range(_FOLDS):
        for kind in (0, 1):
            errors = [
                _whole(r)
                - torch.stack([centres[max(label, NEUTRAL)] for label in r.label[~r.snippet]])
                for r, own in zip(recordings, folds, strict=True)
                if own == fold and r.acted != kind
            ]
            if errors:
                error = torch.cat(errors) / scale
                scatter[fold, kind], counts[fold, kind] = error.T @ error, len(error)

    def noise_factor(kept: list[int]) -> Tensor:
        """The Cholesky factor of the within-class covariance, from these folds."""
        actors, ordinary = scatter[kept].sum(0) / counts[kept].sum(0).clamp(min=1)
        mixed = (actors + recipe.ordinary * ordinary) / (1 + recipe.ordinary)
        return torch.linalg.cholesky(mixed + recipe.shrinkage * torch.eye(len(origin)))

    root = noise_factor(list(range(_FOLDS)))
    whitened = torch.linalg.solve_triangular(root, (_emotion_offsets(acted) / scale).T, upper=False)
    signal = root @ torch.linalg.svd(whitened, full_matrices=False)[0][:, : recipe.size]

    def layer(root: Tensor) -> nn.Linear:
        weight = torch.cholesky_solve(signal, root).T / scale
        return fixed_linear(weight, -weight @ origin)

    held_out = [
        layer(noise_factor([f for f in range(_FOLDS) if f != fold])) for fold in range(_FOLDS)
    ]
    return layer(root), [project(held_out[f], r) for r, f in zip(recordings, folds, strict=True)]


def project(layer: nn.Linear, recording: Recording) -> Recording:
    return recording.with_vectors(layer(torch.from_numpy(recording.vectors).float()).numpy())


def _whole(recording: Recording) -> Tensor:
    """The features of whole turns, without the snippets."""
    return torch.from_numpy(recording.vectors[~recording.snippet]).float()


def _assign_folds(recordings: Sequence[Recording]) -> list[int]:
    """Actors are held out by speaker, and ordinary speech by corpus."""
    numbers: dict[bool, dict[str, int]] = {True: {}, False: {}}
    folds = []
    for recording in recordings:
        seen = numbers[recording.acted]
        group = recording.speaker if recording.acted else recording.corpus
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
