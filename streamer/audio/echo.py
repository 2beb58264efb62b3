"""Recognise one channel's sound in another: a copy, cross-talk, line echo or a room's echo."""

from enum import Enum, auto

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamer.inference import Floats

MAX_DELAY_S = 0.512
_SAME_SOUND = 0.55  # correlation; unrelated speech of one second stays under 0.4
_CHANCE_MATCH_S = 0.4  # below this, two vowels of a like pitch can correlate by chance
_SAME_SOUND_IF_SHORT = 0.8
_CLEARLY_LOUDER = 2.0  # in power: 3 dB
# A room scrambles the waveform, but leaves the spectrogram, smeared in time.
_WINDOW_S, _HOP_S, _BAND_HZ = 0.064, 0.016, (250, 3500)
_REVERBERATION = 0.7  # of the power, that is left a hop later
_SHORTEST_ECHO_S = 0.19
_SAME_SPECTROGRAM = 0.6  # correlation; unrelated speech stays under 0.45


class Match(Enum):
    """How another channel compares, where it carries the same sound."""

    LOUDER = auto()
    EQUAL = auto()
    QUIETER = auto()


def find_match(own: Floats, other: Floats, rate: int) -> Match | None:
    """Look for `own` anywhere in the longer stretch `other`; None if it is not there."""
    return _match_waveform(own, other, rate) or (
        Match.LOUDER if _is_room_echo(own, other, rate) else None
    )


def _match_waveform(own: Floats, other: Floats, rate: int) -> Match | None:
    # The first difference weakens the low harmonics, which make any two voices look alike.
    needle, haystack = np.diff(own), np.diff(other)
    size = 1 << (len(haystack) - 1).bit_length()
    spectrum = np.fft.rfft(haystack, size) * np.fft.rfft(needle, size).conj()
    products = np.abs(np.fft.irfft(spectrum, size)[: len(haystack) - len(needle) + 1])
    running = np.concatenate(([0], np.cumsum(haystack**2, dtype=float)))
    lag = int(products.argmax())
    # No dot product: on long vectors it wakes BLAS's threads, which then spin.
    energy, own_energy = running[lag + len(needle)] - running[lag], np.square(needle).sum()
    needed = _SAME_SOUND if len(own) >= _CHANCE_MATCH_S * rate else _SAME_SOUND_IF_SHORT
    if products[lag] ** 2 <= needed**2 * energy * own_energy:
        return None
    if energy > _CLEARLY_LOUDER * own_energy:
        return Match.LOUDER
    return Match.QUIETER if own_energy > _CLEARLY_LOUDER * energy else Match.EQUAL


def _is_room_echo(own: Floats, other: Floats, rate: int) -> bool:
    """Whether `own` is a clearly quieter, reverberant copy, as from a speakerphone."""
    if len(own) < _SHORTEST_ECHO_S * rate or len(other) * other.var() < (
        _CLEARLY_LOUDER * len(own) * own.var()
    ):
        return False
    needle, haystack = _spectrogram(own, rate), _spectrogram(other, rate)
    for frame in range(1, len(haystack)):
        haystack[frame] += _REVERBERATION * haystack[frame - 1]
    # The root keeps a few loud harmonics from deciding alone.
    needle, haystack = _standardise(needle**0.25), haystack**0.25
    lags = range(len(haystack) - len(needle) + 1)
    windows = (_standardise(haystack[lag : lag + len(needle)]) for lag in lags)
    return any((needle * window).sum() > _SAME_SPECTROGRAM for window in windows)


def _spectrogram(samples: Floats, rate: int) -> Floats:
    """(frames, bins) of power, in the telephone band."""
    size, (low, high) = round(_WINDOW_S * rate), (round(hz * _WINDOW_S) for hz in _BAND_HZ)
    frames = sliding_window_view(samples, size)[:: round(_HOP_S * rate)] * np.hanning(size)
    return np.square(np.abs(np.fft.rfft(frames)[:, low:high]), dtype=np.float32)


def _standardise(spectrogram: Floats) -> Floats:
    """Without its mean spectrum and its envelope, in which all speech is alike; of unit norm."""
    centred = spectrogram - spectrogram.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    return centred / (np.sqrt(np.square(centred).sum()) + 1e-12)
