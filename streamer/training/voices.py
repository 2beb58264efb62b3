"""Takes joined with their labels: the form in which the later stages see the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamer.features.voice import DURATION
from streamer.inference import Floats
from streamer.training.manifest import Clip
from streamer.training.takes import Take

UNLABELLED = -1
NEUTRAL = 0  # a recipe's first label is the one that ordinary speech has


@dataclass(frozen=True)
class Recording:
    """One speaker through one channel. Each array has a row for each turn."""

    speaker: str
    corpus: str
    channel: int
    vectors: np.ndarray
    cues: Floats
    clip: np.ndarray
    gap: Floats
    snippet: np.ndarray
    label: np.ndarray

    @property
    def acted(self) -> bool:
        return bool(self.label[0] != UNLABELLED)

    @property
    def seconds(self) -> Floats:
        return self.cues[:, DURATION]

    def with_vectors(self, vectors: np.ndarray) -> "Recording":
        return replace(self, vectors=vectors)


def label_take(take: Take, clips: Sequence[Clip], channel: int, labels: Sequence[str]) -> Recording:
    indices = np.array([labels.index(c.emotion) if c.emotion else UNLABELLED for c in clips])
    return Recording(
        speaker=clips[0].speaker,
        corpus=clips[0].corpus,
        channel=channel,
        label=indices[take.clip],
        **vars(take),
    )
