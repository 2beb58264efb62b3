"""Sounds that are not speech: recorded noise and music, rooms, and the tones of a phone line."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamer.audio.frames import WIDE_RATE
from streamer.errors import InputError
from streamer.evaluation.clips import load_wave
from streamer.inference import Floats
from streamer.training.cache import content_hash
from streamer.training.recipe import DataRecipe

_SUFFIXES = {".wav", ".flac", ".opus", ".ogg", ".mp3", ".m4a"}


class Backgrounds(NamedTuple):
    """The audio files of a recipe's background sounds and impulse responses."""

    noise: tuple[Path, ...]
    rooms: tuple[Path, ...]

    @classmethod
    def find(cls, data: Path, recipe: DataRecipe) -> "Backgrounds":
        return cls(_audio_files(data, recipe.noise), _audio_files(data, recipe.rooms))

    def content_hash(self) -> tuple[str, str]:
        return content_hash(self.noise), content_hash(self.rooms)

    def load(self) -> tuple[list[Floats], list[Floats]]:
        """The noises and the rooms, each at unit power."""
        noise, rooms = ([w / (w.std() + 1e-6) for w in map(load_wave, files)] for files in self)
        return noise, rooms


def _audio_files(data: Path, names: tuple[str, ...]) -> tuple[Path, ...]:
    folders = [data / name for name in names]
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder}: there is no such folder of sounds")
    return tuple(sorted(p for f in folders for p in f.iterdir() if p.suffix.lower() in _SUFFIXES))


def synthesise_tones(rng: np.random.Generator, samples: int) -> Floats:
    """Beeps, ringing or a synthesiser's notes."""
    wave = np.zeros(samples)
    partials = np.arange(1, rng.integers(2, 12))[:, None]
    timbre = rng.random(partials.shape) / partials ** rng.uniform(0, 2)
    note, fade = int(rng.uniform(0.08, 0.7) * WIDE_RATE), rng.uniform(0, 8)
    for start in range(0, samples, note):
        seconds = np.arange(min(int(note * rng.uniform(0.6, 2)), samples - start)) / WIDE_RATE
        for hertz in 110 * 2 ** rng.uniform(0, 3.8, rng.integers(1, 4)):
            tone = (
                timbre * (partials * hertz < 7000) * np.sin(2 * np.pi * partials * hertz * seconds)
            )
            wave[start : start + len(seconds)] += tone.sum(axis=0) * np.exp(-fade * seconds)
    return wave.astype(np.float32)
