"""Raw sample encodings, as they arrive over a network."""

from typing import NamedTuple

import numpy as np


class Encoding(NamedTuple):
    dtype: np.dtype
    table: np.ndarray | None = None  # 16-bit values of the 256 codes, for companded audio
    silence: bytes = b"\0"

    def decode(self, data: bytes | bytearray, channels: int) -> np.ndarray:
        """Whole interleaved frames to (time, channels)."""
        samples = np.frombuffer(data, self.dtype).reshape(-1, channels)
        return samples if self.table is None else self.table[samples]


def _mu_law() -> np.ndarray:
    code = np.arange(256) ^ 0xFF  # ITU-T G.711, here and below
    size = ((8 * (code & 15) + 132) << (code >> 4 & 7)) - 132
    return np.where(code & 128, -size, size).astype(np.int16)


def _a_law() -> np.ndarray:
    code = np.arange(256) ^ 0x55
    segment = code >> 4 & 7
    size = (16 * (code & 15) + 8 + 256 * (segment > 0)) << np.maximum(segment - 1, 0)
    return np.where(code & 128, size, -size).astype(np.int16)


ENCODINGS = {
    "s16le": Encoding(np.dtype("<i2")),
    "f32le": Encoding(np.dtype("<f4")),
    "mulaw": Encoding(np.dtype("u1"), _mu_law(), b"\xff"),
    "alaw": Encoding(np.dtype("u1"), _a_law(), b"\xd5"),
}
