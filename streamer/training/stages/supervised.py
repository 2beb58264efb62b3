"""Train a dialogue model of any variant on labelled calls. Adaptation and research both do."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from streamer.training.data.batches import UNLABELLED, Dialogue, Inputs, collate
from streamer.training.optimisation import ParameterGroup, Schedule, Validation, optimise

_SCHEDULE = Schedule(warm_up=0.1, first_step=1)
_PREDICTION_BATCH = 64


def train_on_dialogues(
    model: nn.Module,
    batches: Iterator[Sequence[Dialogue[Inputs]]],
    steps: int,
    rate: float,
    *,
    title: str | None = None,
    validation: Validation | None = None,
) -> None:
    """Train all of a model that maps a `Batch` to (dialogues, turns, outputs)."""

    def loss(_: int) -> Tensor:
        batch = collate(next(batches))
        return masked_loss(model(batch)[batch.mask], batch.targets[batch.mask])

    group = ParameterGroup(model.parameters(), rate, _SCHEDULE, weight_decay=0.05)
    optimise(model, [group], loss, steps, title=title, max_gradient_norm=1.0, validation=validation)


@torch.no_grad()
def predict(model: nn.Module, dialogues: Sequence[Dialogue[Inputs]]) -> Tensor:
    """The outputs of all turns, one dialogue after another."""
    starts = range(0, len(dialogues), _PREDICTION_BATCH)
    batches = (collate(dialogues[start : start + _PREDICTION_BATCH]) for start in starts)
    return torch.cat([model.eval()(batch)[batch.mask] for batch in batches])


def masked_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy for labels' indices, or squared error for values; of known targets only."""
    if targets.is_floating_point():
        known = ~targets.isnan()
        return (outputs[known] - targets[known]).square().sum() / known.sum().clamp(min=1)
    total = nn.functional.cross_entropy(outputs, targets, ignore_index=UNLABELLED, reduction="sum")
    return total / (targets != UNLABELLED).sum().clamp(min=1)
