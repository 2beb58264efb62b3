"""Fit the arousal network: a ridge regression on how a turn differs from its speaker's mean."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from streamer.features.voice import LEVEL
from streamer.training.data.recordings import Recording
from streamer.training.nets.layers import fixed_linear

_RIDGE = 0.05
_LEVEL_NOISE_DB = 3.0  # a caller moves the phone, and a line sets its own gain


class ArousalNetwork(nn.Module):
    """Two scores that add up: one from a voice's features, 0 if neutral; one from its level."""

    def __init__(self, voice: nn.Linear, per_decibel: float) -> None:
        super().__init__()
        self.voice, self.per_decibel = voice, per_decibel

    def forward(self, voice: Tensor, cues: Tensor) -> Tensor:
        return torch.cat((self.voice(voice), self.per_decibel * cues[:, LEVEL, None]), 1)


def fit_arousal(
    projection: nn.Linear, projected: Sequence[Recording], by_label: Sequence[float]
) -> ArousalNetwork:
    """`by_label` is each label's arousal. The turns of calm conversation all have the same."""
    rng, rows, targets = np.random.default_rng(0), [], []
    for recording in projected:
        if recording.acted or recording.spontaneous:
            whole = ~recording.snippet
            level = recording.cues[whole, LEVEL] + rng.normal(0, _LEVEL_NOISE_DB, whole.sum())
            own = np.column_stack((recording.vectors[whole], level))
            arousal = np.array(by_label)[recording.label[whole]] * recording.acted
            rows.append(own - own.mean(axis=0))
            targets.append(arousal - arousal.mean())
    inputs = np.concatenate(rows)
    covariance = inputs.T @ inputs
    covariance += _RIDGE * np.diag(covariance.diagonal())
    weights = torch.from_numpy(np.linalg.solve(covariance, inputs.T @ np.concatenate(targets)))
    weight = weights[None, :-1].float()
    voice = fixed_linear(weight @ projection.weight, weight @ projection.bias)
    return ArousalNetwork(voice, float(weights[-1]))
