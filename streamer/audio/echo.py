"""Recognise one channel's sound in another: a copied channel, cross-talk or line echo."""

from enum import Enum, auto

import numpy as np

from streamer.inference import Floats

MAX_DELAY_S = 0.512
_SAME_SOUND = 0.55  # correlation; unrelated speech of one second stays under 0.4
_CHANCE_MATCH_S = 0.4  # below this, two vowels of a like pitch can correlate by chance
_SAME_SOUND_IF_SHORT = 0.8
_CLEARLY_LOUDER = 2.0  # in power: 3 dB


class Match(Enum):
    """How another channel compares, where it carries the same sound."""

    LOUDER = auto()
    EQUAL = auto()
    QUIETER = auto()


def find_match(own: Floats, other: Floats, rate: int) -> Match | None:
    """Look for `own` anywhere in the longer stretch `other`; None if it is not there."""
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
