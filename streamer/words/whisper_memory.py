"""What Whisper's attention reads: the keys and values of some frames or tokens, in each layer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamer.inference import Floats

HEAD_SIZE = 64


class Memory(NamedTuple):
    """`arrays` has each layer's keys, (heads, 64, time), and then its values, (heads, time, 64)."""

    arrays: Sequence[Floats]
    bias: Floats  # on the attention scores: the log of how many frames each stands for

    @classmethod
    def of(cls, arrays: Sequence[Floats]) -> "Memory":
        return cls(arrays, np.zeros(arrays[0].shape[2], np.float32))

    @property
    def size(self) -> int:
        return len(self.bias)

    def part(self, start: int = 0, stop: int | None = None, stride: int = 1) -> "Memory":
        """A view. With a `stride`, each frame draws the attention of all that it stands for."""
        times = slice(start + stride // 2, stop, stride)
        arrays = [a[:, times] if n % 2 else a[:, :, times] for n, a in enumerate(self.arrays)]
        return Memory(arrays, self.bias[times] + np.float32(np.log(stride)))

    def inputs(self, name: str) -> dict[str, Floats]:
        """As a graph takes it."""
        return {f"{name}_{n}": a for n, a in enumerate(self.arrays)} | {f"{name}_bias": self.bias}


def join(parts: Sequence[Memory]) -> Memory:
    """A copy of them, one after another."""
    layers = zip(*(part.arrays for part in parts), strict=True)
    arrays = [np.concatenate(each, axis=1 if n % 2 else 2) for n, each in enumerate(layers)]
    return Memory(arrays, np.concatenate([part.bias for part in parts]))
