import pytest
import torch
from torch import nn

from streamer.training.optimisation import (
    Checkpoint,
    ParameterGroup,
    Schedule,
    Validation,
    optimise,
)


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        (Schedule(), [1, 0.75, 0.5, 0.25]),
        (Schedule(warm_up=0.5, start=0.1, decay=False), [0.1, 0.6, 1, 1]),
        (Schedule(warm_up=0.5, delay=0.25, decay=False), [0, 0, 0.5, 1]),
        (Schedule(warm_up=0.4, first_step=1), [0.4, 0.6, 0.4, 0.2]),
    ],
)
def test_schedules_worked_by_hand(schedule, factors):
    assert [schedule.factor(step, 4) for step in range(4)] == pytest.approx(factors)


@pytest.fixture
def model():
    """Under a loss of their sum, Adam lowers each number by the rate at every step."""
    return nn.ParameterDict({name: torch.zeros(1) for name in ("trained", "frozen")})


def descend(model, steps, **options):
    group = ParameterGroup([model.trained], 1.0, Schedule(decay=False), weight_decay=0)
    optimise(model, [group], lambda _: (model.trained + model.frozen).sum(), steps, **options)


def test_only_the_groups_learn_and_only_they_are_saved(model, tmp_path):
    descend(model, 3, checkpoint=Checkpoint(tmp_path / "run.pt", seed=0))
    assert (model.trained.item(), model.frozen.item()) == pytest.approx((-3, 0))
    assert torch.load(tmp_path / "run.pt")["weights"].keys() == {"trained"}
    assert not model.training


def test_validation_keeps_the_best_weights(model):
    descend(model, 10, validation=Validation(lambda: -abs(model.trained.item() + 4.2), times=5))
    assert model.trained.item() == pytest.approx(-4)
