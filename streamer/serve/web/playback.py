"""A dropped recording's sound, for the page to play: browsers cannot decode every format."""

from collections.abc import Iterator

import numpy as np
import soxr

from streamer.inference import Floats

_MAX_RATE = 16_000
MAX_SECONDS = 2 * 3600  # the page holds it all: at most 460 MB


class Playback:
    """Interleaved 16-bit samples on the call's own clock, in at most two channels."""

    def __init__(self, rate: int, channels: int) -> None:
        self.rate, self.channels = min(rate, _MAX_RATE), min(channels, 2)
        self._resampler = soxr.ResampleStream(rate, self.rate, self.channels)
        self._source_rate, self._left = rate, MAX_SECONDS * rate

    def encode(self, block: Floats | float) -> Iterator[bytes]:
        """Take (time, channels) samples, or the seconds that are missing."""
        if isinstance(block, float):
            missing, second = min(self._left, round(block * self._source_rate)), self._source_rate
            silence = np.zeros((second, self.channels), np.float32)
            for first in range(0, missing, second):
                yield self._encode(silence[: missing - first])
        elif self._left:
            yield self._encode(block[: self._left, : self.channels])

    def _encode(self, samples: Floats) -> bytes:
        self._left -= len(samples)
        resampled = self._resampler.resample_chunk(np.nan_to_num(samples, posinf=0, neginf=0))
        return (resampled.clip(-1, 1) * 32767).astype("<i2").tobytes()
