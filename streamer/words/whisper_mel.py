"""Whisper's log-mel spectrogram."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamer.audio.frames import WIDE_RATE
from streamer.inference import Floats

_FFT, HOP = 400, 160  # samples


def log_mel(wave: Floats, bands: int, frames: int) -> Floats:
    """(1, bands, frames) for 16 kHz samples that are followed by silence."""
    padded = np.pad(wave, (_FFT // 2, _FFT))
    windows = sliding_window_view(padded, _FFT)[::HOP] * np.hanning(_FFT + 1)[:-1]
    # Not a matrix product, which would wake BLAS's threads.
    power = np.square(np.abs(np.fft.rfft(windows))).astype(np.float32)
    power = np.einsum("tf,bf->tb", power, _mel_filters(bands))
    level = np.log10(np.pad(power, ((0, frames - len(power)), (0, 0))).clip(min=1e-10))
    return np.ascontiguousarray((np.maximum(level, level.max() - 8).T[None] + 4) / 4)


@cache
def _mel_filters(bands: int) -> Floats:
    """Slaney's triangles of equal area: evenly spaced up to 1 kHz, then by ratio."""
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    hertz = np.fft.rfftfreq(_FFT, 1 / WIDE_RATE)
    corners = sliding_window_view(edges, 3)
    return np.array([np.interp(hertz, c, (0, 2 / (c[2] - c[0]), 0)) for c in corners], np.float32)
