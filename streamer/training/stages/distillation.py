"""Train the speech encoder: emotion classification within a speaker, with distillation.

The student names an acted clip's emotion from how it differs from other clips of that speaker,
heard through the same channel; so it need not tell a lively voice from a happy one. It also
predicts a larger Whisper's frames for the clean clip. Ordinary speech takes part only in that.
Were it labelled neutral, the encoder would learn that whatever is not an acted corpus is neutral.
"""

from collections import Counter, defaultdict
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
_GROUP = 5  # clips of one speaker in a batch
_SHORTEST, _LONGEST = 6, 26  # a batch's length, in steps of 80 ms
_ABSOLUTE_WEIGHT = 0.3  # of naming a clip alone, which is all that a first turn allows


class _Student(nn.Module):
    running_mean: Tensor

    def __init__(self, encoder: SpeechEncoder, teacher_size: int, labels: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.regressor = nn.Linear(encoder.size // 2, teacher_size)
        self.classifier = nn.Linear(encoder.size, labels)
        self.reference = nn.Linear(labels, labels)  # allows for the other clips' emotions
        self.register_buffer("running_mean", torch.zeros(encoder.size))
        for head in self.heads:
            nn.init.zeros_(head.weight)

    @property
    def heads(self) -> tuple[nn.Linear, ...]:
        return self.regressor, self.classifier, self.reference

    def forward(self, wave: Tensor, bfloat16: bool) -> tuple[Tensor, Tensor]:
        """Its prediction of the teacher's frames, and the labels' logits for each clip alone."""
        spectrogram = self.encoder.spectrogram(wave)  # it needs full precision
        with torch.autocast(wave.device.type, torch.bfloat16, enabled=bfloat16):
            tapped = self.encoder.tap_spectrogram(spectrogram)
            predicted = self.regressor(align_taps(tapped, self.encoder.tap_strides))
        pooled = pool([frames.float() for frames in tapped])
        self.running_mean.lerp_(pooled.detach().mean(0), 0.05)
        logits = self.classifier(functional.dropout(pooled - self.running_mean, 0.2))
        return predicted.float(), logits

    def relative(self, logits: Tensor, soft_labels: Tensor) -> Tensor:
        """Each clip's logits against those of the rest of its group."""
        return logits - _mean_of_others(logits) + 4 * self.reference(_mean_of_others(soft_labels))


def _mean_of_others(rows: Tensor) -> Tensor:
    groups = rows.unflatten(0, (-1, _GROUP))
    return ((groups.sum(1, keepdim=True) - groups) / (_GROUP - 1)).flatten(0, 1)


class _BatchSampler:
    """Groups of one actor's clips, then ordinary clips; all cropped or looped to one length."""

    def __init__(
        self, targets: Sequence[TeacherTarget], labels: Sequence[str], recipe: DistillationRecipe
    ) -> None:
        actors: dict[tuple[str, str], list[TeacherTarget]] = defaultdict(list)
        for target in targets:
            if target.clip.label:
                actors[target.clip.corpus, target.clip.speaker].append(target)
        self._actors = list(actors.values())
        # A corpus counts by the root of its size, so that the largest does not decide alone.
        sizes = Counter(target.clip.corpus for target in targets if target.clip.label)
        weights = np.array([len(own) / sizes[corpus] ** 0.5 for (corpus, _), own in actors.items()])
        self._shares = weights / weights.sum()
        self._ordinary = [target for target in targets if not target.clip.label]
        self._labels, self._recipe = labels, recipe
        sample = torch.cat([target.frames for target in targets[:: 1 + len(targets) // 1000]])
        self._mean, self._scale = sample.float().mean(0), sample.float().std(0)

    def draw(self, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """Waves and the teacher's frames, the acted clips first; and soft labels for those."""
        recipe, acted = self._recipe, []
        for actor in rng.choice(len(self._actors), -(-recipe.acted // _GROUP), p=self._shares):
            own = self._actors[actor]
            acted += [own[n] for n in np.resize(rng.permutation(len(own)), _GROUP)]
        picks = rng.integers(len(self._ordinary), size=recipe.ordinary) if self._ordinary else ()
        steps = round(rng.triangular(_SHORTEST, 0.8 * _LONGEST, _LONGEST))
        waves, frames = [], []
        for target in acted + [self._ordinary[pick] for pick in picks]:
            start = int(rng.integers(max(0, len(target.frames) - steps) + 1))
            chosen = torch.arange(start, start + steps) % len(target.frames)
            waves.append(target.wave.view(-1, STEP)[chosen].flatten())
            frames.append(target.frames[chosen])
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
        settings, acted = torch.rand(len(wave), 1 + PARAMETERS, device=device), len(soft_labels)
        settings[:acted] = settings[:acted:_GROUP].repeat_interleave(_GROUP, 0)
        draw, parameters = settings.tensor_split([1], 1)
        wave = torch.where(draw < _AUGMENTED_SHARE, augmenter(wave, parameters), wave)
        frames, logits = student(wave, recipe.bfloat16)
        # The mean over time counts again: it holds the manner of speaking, the frames the words.
        error, logits = frames - teacher_frames, logits[:acted]
        distillation = error.square().mean() + 2 * error.mean(1).square().mean()
        relative = functional.cross_entropy(student.relative(logits, soft_labels), soft_labels)
        absolute = functional.cross_entropy(logits, soft_labels)
        return relative + _ABSOLUTE_WEIGHT * absolute + recipe.imitation * distillation

    groups = (
        ParameterGroup(parameters_of(*student.heads), _HEAD_RATE),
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
