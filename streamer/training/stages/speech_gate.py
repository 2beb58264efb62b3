"""Fit the speech gate: a logistic regression that tells speech from what only fooled the VAD."""

import numpy as np
import torch
from torch import Tensor, nn

from streamer.training.nets.layers import fixed_linear

_PRIOR_ODDS = 6  # of speech, to one
_RIDGE = 3e-3


def fit_speech_gate(speech: np.ndarray, noise: np.ndarray) -> nn.Linear:
    """From rows of voice features. The problem is small and convex, so L-BFGS solves it whole."""
    speech = speech[np.random.default_rng(0).permutation(len(speech))[: _PRIOR_ODDS * len(noise)]]
    # A small corpus must not teach that speech is rare.
    speech_weight = torch.tensor(_PRIOR_ODDS * len(noise) / len(speech))
    rows = torch.from_numpy(np.concatenate((speech, noise))).float()
    mean, scale = rows.mean(0), rows.std(0) + 1e-3
    rows, is_speech = (rows - mean) / scale, (torch.arange(len(rows)) < len(speech)).float()
    weight = torch.zeros(1 + rows.shape[1], requires_grad=True)  # the bias comes first
    solver = torch.optim.LBFGS([weight], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        solver.zero_grad()
        error = nn.functional.binary_cross_entropy_with_logits(
            rows @ weight[1:] + weight[0], is_speech, pos_weight=speech_weight
        )
        total = error + _RIDGE * weight[1:].square().sum()
        total.backward()
        return total

    solver.step(loss)
    slope = weight[1:].detach() / scale
    return fixed_linear(slope[None], (weight[0].detach() - slope @ mean)[None])
