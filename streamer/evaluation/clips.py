"""The audio of clips: one channel at 16 kHz, whole or as the live path cuts it."""

from pathlib import Path

import numpy as np
import soxr

from streamer.audio.endpointer import Endpointer
from streamer.audio.files import read_audio
from streamer.audio.frames import WIDE_RATE, to_float
from streamer.audio.vad_events import Utterance
from streamer.inference import Floats


def load_wave(path: Path) -> Floats:
    """The mean of a file's channels."""
    samples, rate = read_audio(path)
    wave: Floats = soxr.resample(to_float(samples).mean(axis=1), rate, WIDE_RATE)
    return wave


def load_speech(path: Path) -> Floats:
    """A file's wave without its silences."""
    utterances = find_utterances(np.pad(load_wave(path), WIDE_RATE // 2))
    return np.concatenate([np.zeros(0, np.float32), *(each.samples for each in utterances)])


def find_utterances(wave: Floats) -> list[Utterance]:
    endpointer = Endpointer(WIDE_RATE, 1)
    events = endpointer.push(wave[:, None]) + endpointer.end()
    return [event for event in events if isinstance(event, Utterance)]
