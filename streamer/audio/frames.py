"""Turn audio of any rate, type and chunk size into the fixed frames that the VAD takes."""

import numpy as np
import soxr
from numpy.typing import ArrayLike

from streamer.errors import AudioError
from streamer.inference import Floats

FRAME_S = 0.032
PHONE_RATE = 8_000
WIDE_RATE = 16_000
MIN_RATE, MAX_RATE = 4_000, 384_000
MAX_CHANNELS = 16
_LARGEST_SAMPLE = 2.0**31  # keeps the squares of corrupt floats finite

Samples = ArrayLike | bytes | bytearray | memoryview


def check_format(rate: int, channels: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"the rate is {rate} Hz; it must be from {MIN_RATE} to {MAX_RATE}")
    if not 1 <= channels <= MAX_CHANNELS:
        raise AudioError(f"there are {channels} channels; there must be 1 to {MAX_CHANNELS}")


def by_channel(samples: ArrayLike, channels: int) -> np.ndarray:
    """Return `samples` as (time, channels), or say why they cannot be."""
    array = np.asarray(samples)
    if array.ndim == 1 and (channels == 1 or not array.size):
        array = array.reshape(-1, channels)
    if array.ndim != 2 or array.shape[1] != channels:
        raise AudioError(f"samples have shape {array.shape}; this call takes (frames, {channels})")
    if array.dtype.kind != "f" and (array.dtype.kind != "i" or array.itemsize not in (2, 4)):
        raise AudioError(f"samples are {array.dtype}; give int16, int32 or floats in ±1")
    return array


class SampleReader:
    """As `by_channel`, but also for bytes: 16-bit, little-endian, interleaved, cut anywhere."""

    def __init__(self, channels: int) -> None:
        self.channels, self.rest = channels, b""

    def read(self, samples: Samples) -> np.ndarray:
        if isinstance(samples, memoryview) and samples.format in ("B", "h"):
            samples = samples.tobytes()
        if not isinstance(samples, bytes | bytearray):
            return by_channel(samples, self.channels)
        data = self.rest + samples
        whole = len(data) - len(data) % (2 * self.channels)
        self.rest = data[whole:]
        return np.frombuffer(data, "<i2", whole // 2).reshape(-1, self.channels)


def to_float(samples: np.ndarray) -> Floats:
    """Scale integers to ±1 and silence what is not a number. Floats past ±1 keep their shape."""
    if samples.dtype.kind == "i":
        return np.multiply(samples, 2.0 ** (1 - 8 * samples.itemsize), dtype=np.float32)
    with np.errstate(over="ignore"):
        floats = samples.astype(np.float32)
    floats[~(np.abs(floats) <= _LARGEST_SAMPLE)] = 0
    return floats


class Framer:
    """Buffers one call's audio. Phone audio stays at 8 kHz until an utterance is complete."""

    def __init__(self, rate: int, channels: int) -> None:
        check_format(rate, channels)
        self.rate = PHONE_RATE if rate <= PHONE_RATE else WIDE_RATE
        self.frame_size = round(self.rate * FRAME_S)
        self._source_rate = rate
        self._received = 0
        self._resampler = (
            None if rate == self.rate else soxr.ResampleStream(rate, self.rate, channels)
        )
        self._rest = np.zeros((0, channels), np.float32)

    @property
    def seconds(self) -> float:
        return self._received / self._source_rate

    def push(self, samples: np.ndarray) -> Floats:
        """Take (time, channels) samples; return the whole (frames, channels, frame_size)."""
        self._received += len(samples)
        floats = to_float(samples)
        if self._resampler:
            floats = self._resampler.resample_chunk(np.ascontiguousarray(floats))
        return self._cut(floats)

    def flush(self) -> Floats:
        """Return the last frames, filled up with silence."""
        tail = self._rest[:0]
        if self._resampler:
            tail = self._resampler.resample_chunk(tail, last=True)
        missing = -(len(self._rest) + len(tail)) % self.frame_size
        return self._cut(np.pad(tail, ((0, missing), (0, 0))))

    def _cut(self, floats: Floats) -> Floats:
        joined = np.concatenate((self._rest, floats))
        whole = len(joined) - len(joined) % self.frame_size
        self._rest = joined[whole:].copy()
        return joined[:whole].reshape(-1, self.frame_size, joined.shape[1]).transpose(0, 2, 1)
