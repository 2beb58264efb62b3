"""Cached features joined with their labels: the form in which the later stages see a corpus."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamer.evaluation.labelled import LabelledTurn
from streamer.training.data.batches import UNLABELLED
from streamer.training.data.conversations import Side
from streamer.training.data.feature_cache import CachedFeatures


@dataclass(frozen=True)
class Recording(CachedFeatures):
    """One speaker's turns under one augmentation."""

    label: np.ndarray  # each turn's index, or UNLABELLED throughout for ordinary speech
    speaker: str
    corpus: str
    spontaneous: bool = False  # a side of a conversation, whose turns really follow each other

    @classmethod
    def of_side(cls, features: CachedFeatures, side: Side) -> "Recording":
        label = np.full(len(features.clip), UNLABELLED)
        return cls(**vars(features), label=label, speaker=side.speaker, corpus="", spontaneous=True)

    @classmethod
    def of(
        cls, features: CachedFeatures, clips: Sequence[LabelledTurn], labels: Sequence[str]
    ) -> "Recording":
        indices = np.array([labels.index(c.label) if c.label else UNLABELLED for c in clips])
        first = clips[0]
        return cls(
            **vars(features),
            label=indices[features.clip],
            speaker=first.speaker,
            corpus=first.corpus,
        )

    @property
    def acted(self) -> bool:
        return bool(self.label[0] != UNLABELLED)

    def with_vectors(self, vectors: np.ndarray) -> "Recording":
        return replace(self, vectors=vectors)
