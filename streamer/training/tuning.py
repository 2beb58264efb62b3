"""Tune the encoder to name acted emotions through any channel, while imitating a larger Whisper.

Ordinary speech takes part only in the imitation. Were it labelled neutral, the encoder would
learn that whatever is not an acted corpus is neutral.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from streamer.features.voice import STEP
from streamer.training import progress
from streamer.training.channels import DICE, Channels, change_length
from streamer.training.encoder import Encoder, coarsen, pool
from streamer.training.lessons import Lesson
from streamer.training.recipe import TuningRecipe

_HEADS_FIRST = 0.03  # share of the steps in which only the new layers learn
_WARM_UP = 0.05
_HEAD_RATE = 1e-3
_THROUGH_A_CHANNEL = 0.8
_SPEED_CHANGE = 0.14
_NEIGHBOURS = 0.12  # a batch's acted clips come from this share of them, by length


class _Student(nn.Module):
    centre: Tensor

    def __init__(self, encoder: Encoder, teacher_size: int, labels: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.imitate = nn.Linear(encoder.size // 2, teacher_size)
        self.classify = nn.Linear(encoder.size, labels)
        self.register_buffer("centre", torch.zeros(encoder.size))
        for head in (self.imitate, self.classify):
            nn.init.zeros_(head.weight)

    def forward(self, wave: Tensor) -> tuple[Tensor, Tensor]:
        tapped = self.encoder.tap(wave)
        pooled = pool(tapped)
        self.centre.lerp_(pooled.detach().mean(0), 0.05)
        logits = self.classify(functional.dropout(pooled - self.centre, 0.2))
        return self.imitate(coarsen(tapped, self.encoder.tap_strides)), logits


class _Batches:
    """Clips of like length, cropped to the shortest, so that nothing is padded."""

    def __init__(
        self, lessons: Sequence[Lesson], labels: Sequence[str], recipe: TuningRecipe
    ) -> None:
        ordered = sorted(lessons, key=lambda lesson: len(lesson.heard))
        self._acted = [lesson for lesson in ordered if lesson.clip.emotion]
        self._ordinary = [lesson for lesson in ordered if not lesson.clip.emotion]
        self._labels, self._recipe = labels, recipe
        frames = torch.cat(
            [lesson.heard for lesson in ordered[:: 1 + len(ordered) // 1000]]
        ).float()
        self._mean, self._scale = frames.mean(0), frames.std(0)

    def draw(self, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """Waves and the teacher's frames, the acted clips first, and targets for those."""
        recipe = self._recipe
        places = rng.random() + _NEIGHBOURS * rng.uniform(-0.5, 0.5, recipe.acted)
        places = np.minimum(np.abs(places), 2 - places - 1e-9)
        acted = [self._acted[int(place * len(self._acted))] for place in places]
        steps = min(len(lesson.heard) for lesson in acted)
        steps = max(4, round(steps * min(1, rng.uniform(0.6, 1.6))))
        long_enough = [lesson for lesson in self._ordinary if len(lesson.heard) >= steps]
        picks = rng.integers(len(long_enough), size=recipe.ordinary) if long_enough else ()
        waves, frames = [], []
        for lesson in acted + [long_enough[pick] for pick in picks]:
            start = rng.integers(len(lesson.heard) - steps + 1)
            waves.append(lesson.wave[start * STEP : (start + steps) * STEP])
            frames.append(lesson.heard[start : start + steps])
        steps = round(steps * (1 + rng.uniform(-_SPEED_CHANGE, _SPEED_CHANGE)))
        heard = ((torch.stack(frames) - self._mean) / self._scale).transpose(1, 2)
        return (
            change_length(torch.stack(waves).float(), steps * STEP),
            functional.interpolate(heard, steps, mode="linear").transpose(1, 2),
            torch.tensor(
                np.array([lesson.clip.target(self._labels, recipe.votes) for lesson in acted])
            ),
        )


def tune_encoder(
    encoder: Encoder,
    lessons: Sequence[Lesson],
    channels: Channels,
    labels: Sequence[str],
    recipe: TuningRecipe,
    seed: int,
    checkpoint: Path,
) -> None:
    device = channels.device
    torch.manual_seed(seed)
    batches = _Batches(lessons, labels, recipe)
    student = _Student(encoder, lessons[0].heard.shape[1], len(labels)).to(device)
    heads = [*student.imitate.parameters(), *student.classify.parameters()]
    body = [*encoder.second.parameters(), *encoder.layers.parameters()]
    encoder.first.requires_grad_(False)
    optimiser = torch.optim.AdamW(
        [{"params": heads}, {"params": body}], betas=(0.9, 0.98), fused=True
    )
    parts: dict[str, progress.Stateful] = {"student": student, "optimiser": optimiser}
    for step in progress.resumable_steps("Encoder", recipe.steps, seed, checkpoint, parts):
        done = step / recipe.steps
        body_rate = recipe.rate * float(np.clip((done - _HEADS_FIRST) / _WARM_UP, 0, 1))
        for group, rate in zip(optimiser.param_groups, (_HEAD_RATE, body_rate), strict=True):
            group["lr"] = rate * (1 - done)
        for parameter in body:
            parameter.requires_grad_(body_rate > 0)

        wave, heard, targets = (
            t.to(device) for t in batches.draw(np.random.default_rng((seed, step)))
        )
        dice = torch.rand(len(wave), DICE + 1, device=device)
        wave = torch.where(dice[:, :1] < _THROUGH_A_CHANNEL, channels(wave, dice[:, 1:]), wave)
        guess, logits = student(wave)
        # The mean over time counts again: it holds the manner of speaking, the frames the words.
        error = guess - heard
        imitation = error.square().mean() + 2 * error.mean(1).square().mean()
        loss = (
            functional.cross_entropy(logits[: len(targets)], targets) + recipe.imitation * imitation
        )
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(student.parameters(), 2.0, foreach=True)
        optimiser.step()
