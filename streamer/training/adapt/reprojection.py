"""Correct the voice projection for a user's recordings, by ridge regression."""

import torch
from torch import Tensor, nn

from streamer.training.data.batches import UNLABELLED
from streamer.training.nets.baseline_filter import BaselineFilter
from streamer.training.nets.layers import fixed_linear

_FOLDS = 4
_CENTRING = 0.6  # how much of a person's own mean is left to the baseline filter
_RIDGE = 0.5  # for each feature, in turns of unit variance


@torch.no_grad()
def refit_projection(
    projection: nn.Linear,
    baseline_filter: BaselineFilter,
    voices: Tensor,
    labels: Tensor,
    people: Tensor,
) -> tuple[nn.Linear, Tensor]:
    """Move the projection, so that each label's turns lie where the filter expects them.

    `voices` is (versions, turns, size); `labels` and `people` number each turn's. Give the new
    projection, and the voices as projected by ones that never met their speaker: those have the
    errors that new voices will have.
    """
    features, labelled = projection(voices), labels != UNLABELLED
    if not labelled.any():
        return projection, features
    rotation, versions = baseline_filter.rotation, len(voices)
    expected = (baseline_filter.offsets[-1] - rotation.bias) @ torch.linalg.pinv(rotation.weight.T)
    residuals = torch.where(labelled[:, None], expected[labels] - features, torch.nan)
    counts = labels[labelled].bincount(minlength=len(expected)).clamp(min=1)
    weight, bias, held_out = _ridge_regression(
        inputs=voices.flatten(0, 1),
        targets=residuals.flatten(0, 1),
        weights=(1 / counts)[labels].repeat(versions),
        groups=(people * versions + torch.arange(versions)[:, None]).flatten(),
        folds=people.repeat(versions) % _FOLDS,
    )
    corrected = fixed_linear(projection.weight + weight, projection.bias + bias)
    return corrected, features + held_out.view_as(features)


def _ridge_regression(
    inputs: Tensor, targets: Tensor, weights: Tensor, groups: Tensor, folds: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Give the weight, the bias, and each row's cross-validated prediction.

    `targets` is NaN in rows that have none. Each group's mean is partly taken out before the fit.
    """
    used, size = ~targets[:, 0].isnan(), inputs.shape[1]
    mean, scale = inputs[used].mean(0), inputs[used].std(0, correction=0) + 1e-3
    inputs = (inputs - mean) / scale

    # Inputs and targets side by side, so that one product holds all that a solution needs.
    rows, weights = torch.cat((inputs, targets), 1)[used], weights[used] / weights[used].mean()
    centre, group = (weights[:, None] * rows).mean(0), groups[used].unique(return_inverse=True)[1]
    rows = rows - centre
    sums = torch.zeros(int(group.max()) + 1, rows.shape[1])
    group_means = (
        sums.index_add(0, group, weights[:, None] * rows) / group.bincount(weights)[:, None]
    )
    rows = (rows - _CENTRING * group_means[group]) * weights[:, None].sqrt()
    products = [(own := rows[folds[used] == fold])[:, :size].T @ own for fold in range(_FOLDS)]
    total, ridge = torch.stack(products).sum(0), _RIDGE * size * torch.eye(size)

    def solve(product: Tensor) -> Tensor:
        root = torch.linalg.cholesky(product[:, :size] + ridge)
        return torch.cholesky_solve(product[:, size:], root)

    held_out = torch.zeros_like(targets)
    for fold, product in enumerate(products):
        held_out[folds == fold] = inputs[folds == fold] @ solve(total - product) + centre[size:]
    weight = solve(total).T / scale
    return weight, centre[size:] - weight @ mean, held_out
