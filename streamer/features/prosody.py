"""Pitch, loudness and spectral balance from openSMILE, in the telephone band."""

import importlib.util
import threading
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from streamer.errors import BundleError
from streamer.events import Prosody
from streamer.inference import Floats

SIZE = 26
_PEAK = 0.5  # openSMILE takes 16-bit samples, so each utterance is scaled to this peak
_LOUDNESS_EXPONENT = 2 * 0.33  # loudness grows with this power of the amplitude
_MIN_SAMPLES = 800
_ANY_PITCH_HZ = 160.0


class ProsodyExtractor:
    """Keeps one openSMILE instance for each thread: making one costs more than an utterance."""

    def __init__(self) -> None:
        self._binding = _load_binding()
        self._local = threading.local()

    def measure(self, wave: Floats) -> tuple[Floats, Prosody]:
        """Summarise 8 kHz samples that have no DC offset. The vector ignores their level."""
        wave = np.pad(wave, (0, max(0, _MIN_SAMPLES - len(wave))))
        gain = _PEAK / max(float(np.abs(wave).max()), 1e-9)
        frames = self._describe(wave * gain)
        hertz, voicing, loudness = frames[:, :3].T
        voiced = hertz > 0
        semitones = 12 * np.log2(
            (hertz[voiced] if voiced.any() else np.array([_ANY_PITCH_HZ])) / 27.5
        )
        low, median, high = np.percentile(semitones, (20, 50, 80))
        pitch_steps = np.abs(np.diff(semitones, prepend=semitones[0])).clip(max=3)
        relative = loudness / (loudness.mean() + 1e-9)
        rises = np.diff(relative)
        balance = frames[voiced, 3:] if voiced.any() else frames[:, 3:]
        vector = np.hstack(
            (
                (median, low, high, np.log1p(high - low), np.log1p(semitones.std())),
                (pitch_steps.mean(), voiced.mean(), voicing.mean(), np.diff(voiced).mean()),
                np.percentile(relative, (20, 50, 80)),
                (relative.std(), rises.clip(min=0).mean(), rises.std()),
                np.diff(rises > 0).mean(),
                balance.mean(axis=0),
                balance.std(axis=0),
            )
        )
        prosody = Prosody(
            pitch_hz=round(27.5 * 2 ** float(median / 12), 1) if voiced.any() else None,
            loudness=round(float(loudness.mean()) / gain**_LOUDNESS_EXPONENT, 3),
        )
        return vector.astype(np.float32), prosody

    def _describe(self, wave: Floats) -> Floats:
        """(frames, descriptors), in the order of the sink in `prosody.conf`."""
        smile = self._fresh_instance()
        blocks: list[Floats] = []
        smile.external_sink_set_callback_ex("sink", lambda block, _: blocks.append(block.copy()))
        smile.external_audio_source_write_data("source", (wave * 32767).astype("<i2").tobytes())
        smile.external_audio_source_set_eoi("source")
        smile.run()
        return np.nan_to_num(np.concatenate(blocks), posinf=0, neginf=0)

    def _fresh_instance(self) -> Any:
        if smile := getattr(self._local, "smile", None):
            smile.reset()
            smile._callbacks.clear()  # the binding would keep every callback for ever
            return smile
        smile = self._local.smile = self._binding.OpenSMILE()
        smile.initialize(str(Path(__file__).with_suffix(".conf")), {}, loglevel=0)
        return smile


def _load_binding() -> ModuleType:
    """Load openSMILE's own ctypes binding alone: its package would add pandas to start-up."""
    package = importlib.util.find_spec("opensmile")
    if package is None or package.origin is None:
        raise BundleError("this model needs openSMILE: run `pip install opensmile`")
    path = Path(package.origin).parent / "core" / "lib.py"
    spec = importlib.util.spec_from_file_location("opensmile.core.lib", path)
    assert spec and spec.loader
    binding = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(binding)
    return binding
