"""The training loop of every network: AdamW, with schedules, clipping, resuming and validation."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from streamer.training.cache import save_tensors
from streamer.training.progress import show_progress


class Schedule(NamedTuple):
    """A learning rate's linear warm-up and linear decay. Lengths are shares of the whole run."""

    warm_up: float = 0
    start: float = 0  # the share of the rate at which the warm-up begins
    delay: float = 0  # before the warm-up, with a rate of zero
    first_step: int = 0  # counting from 1 keeps a warm-up from zero from wasting a step
    decay: bool = True

    def factor(self, step: int, steps: int) -> float:
        done = (step + self.first_step) / (steps + self.first_step)
        rise = self.start + (done - self.delay) / self.warm_up if self.warm_up else 1
        return min(max(rise, 0), 1) * (1 - done if self.decay else 1)


class ParameterGroup(NamedTuple):
    parameters: Iterable[Tensor]
    rate: float
    schedule: Schedule = Schedule()
    weight_decay: float = 0.01


class Checkpoint(NamedTuple):
    """Where a run is saved. Each step is seeded anew, so a resumed run equals an unbroken one."""

    path: Path
    seed: int
    every: int = 50  # steps


class Validation(NamedTuple):
    """A metric, higher for better, that is measured a few times; the best weights are kept."""

    metric: Callable[[], float]
    times: int


def parameters_of(*modules: nn.Module) -> list[nn.Parameter]:
    return [parameter for module in modules for parameter in module.parameters()]


def optimise(
    model: nn.Module,
    groups: Sequence[ParameterGroup],
    loss: Callable[[int], Tensor],
    steps: int,
    *,
    title: str | None = None,
    max_gradient_norm: float | None = None,
    betas: tuple[float, float] = (0.9, 0.999),
    checkpoint: Checkpoint | None = None,
    validation: Validation | None = None,
) -> None:
    """Minimise `loss`, which is given each step's number, and leave `model` in evaluation mode.

    Parameters in no group are frozen. With a `title`, a progress bar is shown.
    """
    optimiser = torch.optim.AdamW(
        [{"params": [*group.parameters], "weight_decay": group.weight_decay} for group in groups],
        betas=betas,
        fused=True,
    )
    trained = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    model.requires_grad_(False)
    remaining = range(_resume(checkpoint.path, model, optimiser) if checkpoint else 0, steps)
    best_metric, best_weights = -math.inf, None

    for step in show_progress(remaining, title, len(remaining)) if title else remaining:
        if checkpoint:
            torch.manual_seed(checkpoint.seed * steps + step)
        for group, settings in zip(groups, optimiser.param_groups, strict=True):
            settings["lr"] = group.rate * group.schedule.factor(step, steps)
            for parameter in settings["params"]:
                parameter.requires_grad_(settings["lr"] > 0)  # a delayed group needs no gradients

        model.train()
        optimiser.zero_grad()
        loss(step).backward()
        if max_gradient_norm:
            nn.utils.clip_grad_norm_(trained, max_gradient_norm, foreach=True)
        optimiser.step()

        done = step + 1
        if validation and (steps - done) % max(1, steps // validation.times) == 0:
            model.eval()
            if (metric := validation.metric()) > best_metric:
                best_metric, best_weights = metric, copy.deepcopy(model.state_dict())
        if checkpoint and (done % checkpoint.every == 0 or done == steps):
            _save(checkpoint.path, done, model, trained, optimiser)

    if best_weights:
        model.load_state_dict(best_weights)
    model.eval()


def _save(
    path: Path, done: int, model: nn.Module, trained: list[Tensor], optimiser: torch.optim.Optimizer
) -> None:
    """Frozen parameters are left out: they can be most of a pretrained model."""
    changing = {id(tensor) for tensor in (*trained, *model.buffers())}
    state = model.state_dict(keep_vars=True)
    weights = {name: tensor.detach() for name, tensor in state.items() if id(tensor) in changing}
    save_tensors({"done": done, "weights": weights, "optimiser": optimiser.state_dict()}, path)


def _resume(path: Path, model: nn.Module, optimiser: torch.optim.Optimizer) -> int:
    """Load the checkpoint if there is one, and return how many steps are done."""
    if not path.exists():
        return 0
    saved = torch.load(path, map_location="cpu")
    model.load_state_dict(model.state_dict() | saved["weights"])
    optimiser.load_state_dict(saved["optimiser"])
    return saved["done"]
