"""Sounds that are not speech: recorded noise and music, rooms, and the tones of a phone line."""

from pathlib import Path

import numpy as np
import torch

from streamer.audio.frames import WIDE_RATE
from streamer.errors import InputError
from streamer.inference import Floats
from streamer.training.channels import Channels
from streamer.training.manifest import load_wave

_SUFFIXES = {".wav", ".flac", ".opus", ".ogg", ".mp3", ".m4a"}


def load_sounds(folders: list[Path]) -> list[Floats]:
    """Every audio file in the folders, each at unit power."""
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder}: there is no such folder of sounds")
    paths = sorted(p for f in folders for p in f.iterdir() if p.suffix.lower() in _SUFFIXES)
    return [wave / (wave.std() + 1e-6) for wave in map(load_wave, paths)]


def make_channels(noise: list[Floats], rooms: list[Floats], device: str = "cpu") -> Channels:
    joined = torch.from_numpy(np.concatenate(noise)) if noise else torch.zeros(1)
    return Channels(joined.to(device), [torch.from_numpy(room) for room in rooms])


def draw_tune(rng: np.random.Generator, samples: int) -> Floats:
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
