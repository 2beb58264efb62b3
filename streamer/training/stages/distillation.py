"""Train the speech encoder: emotion classification under augmentation, with distillation.

The student names acted emotions, and predicts a larger Whisper's frames for the clean clip.
Ordinary speech takes part only in the distillation. Were it labelled neutral, the encoder would
learn that whatever is not an acted corpus is neutral.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from streamer.evaluation.labelled import LabelledTurn
from streamer.features.voice import STEP
from streamer.inference import Floats
from streamer.tables import column_name
from streamer.training.data.augmentation import PARAMETERS, Augmenter, change_speed
from streamer.training.nets.speech_encoder import SpeechEncoder, align_taps, pool
from streamer.training.optimisation import (
    Checkpoint,
    ParameterGroup,
    Schedule,
    optimise,
    parameters_of,
)
from streamer.training.recipe import DistillationRecipe
from streamer.training.stages.teacher import TeacherTarget

_HEAD_RATE = 1e-3
_BODY_SCHEDULE = Schedule(delay=0.03, warm_up=0.05)  # at first, only the new layers learn
_AUGMENTED_SHARE = 0.8
_SPEED_CHANGE = 0.14
_BUCKET = 0.12  # a batch's acted clips come from this share of them, by length


class _Student(nn.Module):
    running_mean: Tensor

    def __init__(self, encoder: SpeechEncoder, teacher_size: int, labels: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.regressor = nn.Linear(encoder.size // 2, teacher_size)
        self.classifier = nn.Linear(encoder.size, labels)
        self.register_buffer("running_mean", torch.zeros(encoder.size))
        for head in (self.regressor, self.classifier):
            nn.init.zeros_(head.weight)

    def forward(self, wave: Tensor) -> tuple[Tensor, Tensor]:
        """Its prediction of the teacher's frames, and the labels' logits."""
        tapped = self.encoder.tap(wave)
        pooled = pool(tapped)
        self.running_mean.lerp_(pooled.detach().mean(0), 0.05)
        logits = self.classifier(functional.dropout(pooled - self.running_mean, 0.2))
        return self.regressor(align_taps(tapped, self.encoder.tap_strides)), logits


class _BatchSampler:
    """Clips of like length, cropped to the shortest, so that nothing is padded."""

    def __init__(
        self, targets: Sequence[TeacherTarget], labels: Sequence[str], recipe: DistillationRecipe
    ) -> None:
        ordered = sorted(targets, key=lambda target: len(target.frames))
        self._acted = [target for target in ordered if target.clip.label]
        self._ordinary = [target for target in ordered if not target.clip.label]
        self._labels, self._recipe = labels, recipe
        sample = torch.cat([target.frames for target in ordered[:: 1 + len(ordered) // 1000]])
        self._mean, self._scale = sample.float().mean(0), sample.float().std(0)

    def draw(self, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """Waves and the teacher's frames, the acted clips first; and soft labels for those."""
        recipe = self._recipe
        places = rng.random() + _BUCKET * rng.uniform(-0.5, 0.5, recipe.acted)
        places = np.minimum(np.abs(places), 2 - places - 1e-9)  # reflected into 0 to 1
        acted = [self._acted[int(place * len(self._acted))] for place in places]
        steps = min(len(target.frames) for target in acted)
        steps = max(4, round(steps * min(1, rng.uniform(0.6, 1.6))))
        long_enough = [target for target in self._ordinary if len(target.frames) >= steps]
        picks = rng.integers(len(long_enough), size=recipe.ordinary) if long_enough else ()
        waves, frames = [], []
        for target in acted + [long_enough[pick] for pick in picks]:
            start = rng.integers(len(target.frames) - steps + 1)
            waves.append(target.wave[start * STEP : (start + steps) * STEP])
            frames.append(target.frames[start : start + steps])
        steps = round(steps * (1 + rng.uniform(-_SPEED_CHANGE, _SPEED_CHANGE)))
        standardised = ((torch.stack(frames) - self._mean) / self._scale).transpose(1, 2)
        soft_labels = [_soft_label(target.clip, self._labels, recipe.votes) for target in acted]
        return (
            change_speed(torch.stack(waves).float(), steps * STEP),
            functional.interpolate(standardised, steps, mode="linear").transpose(1, 2),
            torch.tensor(np.array(soft_labels)),
        )


def _soft_label(clip: LabelledTurn, labels: Sequence[str], votes_weight: float) -> Floats:
    """The intended label, blended with the listeners' votes where there are any."""
    intended = np.array([label == clip.label for label in labels], np.float32)
    votes = np.array([clip.votes.get(column_name(label), 0) for label in labels], np.float32)
    shares: Floats = votes / votes.sum() if votes.any() else intended
    return (1 - votes_weight) * intended + votes_weight * shares


def distil_encoder(
    encoder: SpeechEncoder,
    targets: Sequence[TeacherTarget],
    augmenter: Augmenter,
    labels: Sequence[str],
    recipe: DistillationRecipe,
    checkpoint: Checkpoint,
) -> None:
    """Train `encoder` in place, on the augmenter's device. Its first convolution stays as it is."""
    device, sampler = augmenter.device, _BatchSampler(targets, labels, recipe)
    torch.manual_seed(checkpoint.seed)
    student = _Student(encoder, targets[0].frames.shape[1], len(labels)).to(device)

    def loss(step: int) -> Tensor:
        batch = sampler.draw(np.random.default_rng((checkpoint.seed, step)))
        wave, teacher_frames, soft_labels = (tensor.to(device) for tensor in batch)
        draw, parameters = torch.rand(len(wave), 1 + PARAMETERS, device=device).tensor_split([1], 1)
        frames, logits = student(
            torch.where(draw < _AUGMENTED_SHARE, augmenter(wave, parameters), wave)
        )
        # The mean over time counts again: it holds the manner of speaking, the frames the words.
        error = frames - teacher_frames
        distillation = error.square().mean() + 2 * error.mean(1).square().mean()
        classification = functional.cross_entropy(logits[: len(soft_labels)], soft_labels)
        return classification + recipe.imitation * distillation

    groups = (
        ParameterGroup(parameters_of(student.regressor, student.classifier), _HEAD_RATE),
        ParameterGroup(parameters_of(encoder.conv2, encoder.layers), recipe.rate, _BODY_SCHEDULE),
    )
    optimise(
        student,
        groups,
        loss,
        recipe.steps,
        title="Encoder",
        max_gradient_norm=2.0,
        betas=(0.9, 0.98),
        checkpoint=checkpoint,
    )
