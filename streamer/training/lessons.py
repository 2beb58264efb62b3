"""What the encoder is tuned on: each clip's speech, and what a larger Whisper hears in it."""

import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from streamer.features.voice import STEP
from streamer.inference import Session, open_network
from streamer.training import progress
from streamer.training.encoder import Encoder, coarsen, load_whisper
from streamer.training.export import export_encoder
from streamer.training.manifest import Clip, load_speech
from streamer.training.recipe import TuningRecipe

_MIN_STEPS, _MAX_STEPS = 6, 36  # of 80 ms
_CLIPS_A_FILE = 100


class Lesson(NamedTuple):
    clip: Clip
    wave: Tensor  # (steps * STEP,)
    heard: Tensor  # (steps, the teacher's taps side by side)


class _Teacher(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, wave: Tensor) -> Tensor:
        return coarsen(self.encoder.tap(wave), self.encoder.tap_strides)


def prepare_lessons(clips: Sequence[Clip], recipe: TuningRecipe, folder: Path) -> list[Lesson]:
    @cache
    def teacher() -> Session:
        whisper = load_whisper(recipe.teacher, recipe.teacher_revision)
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "teacher.onnx")
            export_encoder(_Teacher(Encoder(whisper, recipe.teacher_taps)), path)
            return open_network(str(path))

    lessons = []
    starts = range(0, len(clips), _CLIPS_A_FILE)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for start in progress.show(starts, "Teacher", len(starts)):
            part = clips[start : start + _CLIPS_A_FILE]
            name = progress.digest(recipe.teacher, recipe.teacher_taps, [c.identity for c in part])
            path = folder / f"lessons-{name}.pt"
            if not path.exists():
                progress.save(list(pool.map(_study, part, [teacher()] * len(part))), path)
            lessons += [
                Lesson(c, *pair) for c, pair in zip(part, torch.load(path), strict=True) if pair
            ]
    return lessons


def _study(clip: Clip, teacher: Session) -> tuple[Tensor, Tensor] | None:
    speech = load_speech(clip.path)
    if (steps := min(len(speech) // STEP, _MAX_STEPS)) < _MIN_STEPS:
        return None
    wave = speech[: steps * STEP]
    frames = teacher.run(None, {"wave": wave[None]})[0][0]
    return torch.from_numpy(wave / wave.std()).half(), torch.from_numpy(frames).half()
