"""Teacher targets for distillation: each clip's speech, and a larger Whisper's frames for it."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from streamer.evaluation.clips import load_speech
from streamer.evaluation.labelled import LabelledTurn
from streamer.features.voice import STEP
from streamer.inference import Session, open_network, usable_cores
from streamer.training.cache import cache_key, content_hash, save_tensors
from streamer.training.nets.export import export_encoder
from streamer.training.nets.speech_encoder import SpeechEncoder, align_taps, load_whisper
from streamer.training.nets.stored_names import ENCODER_INPUT
from streamer.training.progress import show_progress
from streamer.training.recipe import DistillationRecipe

_MIN_STEPS, _MAX_STEPS = 6, 36  # of 80 ms
_CLIPS_A_FILE = 100


class TeacherTarget(NamedTuple):
    clip: LabelledTurn
    wave: Tensor  # (steps * STEP,)
    frames: Tensor  # (steps, the teacher's taps side by side)


class _Teacher(nn.Module):
    def __init__(self, encoder: SpeechEncoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, wave: Tensor) -> Tensor:
        return align_taps(self.encoder.tap(wave), self.encoder.tap_strides)


def teacher_targets(
    clips: Sequence[LabelledTurn], recipe: DistillationRecipe, folder: Path
) -> list[TeacherTarget]:
    """One for each clip with enough speech. They are cached in `folder`."""

    @cache
    def teacher() -> Session:
        whisper = load_whisper(recipe.teacher, recipe.teacher_revision)
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "teacher.onnx")
            export_encoder(_Teacher(SpeechEncoder(whisper, recipe.teacher_taps)), path)
            return open_network(str(path))

    settings = recipe.teacher, recipe.teacher_revision, recipe.teacher_taps
    targets, starts = [], range(0, len(clips), _CLIPS_A_FILE)
    with ThreadPoolExecutor(usable_cores()) as pool:
        for start in show_progress(starts, "Teacher", len(starts)):
            part = clips[start : start + _CLIPS_A_FILE]
            files = [clip.path for clip in part]
            path = folder / f"teacher-{cache_key(settings, content_hash(files))}.pt"
            if not path.exists():
                save_tensors(list(pool.map(partial(_run_teacher, teacher()), files)), path)
            pairs = zip(part, torch.load(path), strict=True)
            targets += [TeacherTarget(clip, *tensors) for clip, tensors in pairs if tensors]
    return targets


def _run_teacher(teacher: Session, path: Path) -> tuple[Tensor, Tensor] | None:
    speech = load_speech(path)
    if (steps := min(len(speech) // STEP, _MAX_STEPS)) < _MIN_STEPS:
        return None
    wave = speech[: steps * STEP]
    frames = teacher.run(None, {ENCODER_INPUT: wave[None]})[0][0]
    return torch.from_numpy(wave / wave.std()).half(), torch.from_numpy(frames).half()
