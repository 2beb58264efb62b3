"""Dialogical emotion decoding (Yeh et al. 2020), greedy and in one pass: K=1, n=1."""

import math
from collections import Counter, deque
from collections.abc import Hashable, Mapping
from typing import Annotated

import msgspec
from msgspec import Meta


class DecoderSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    # The chance that a speaker's emotion differs from their last.
    shift: Annotated[float, Meta(gt=0, lt=1)]
    # How many blocks a label counts as before it has occurred.
    alpha: Annotated[float, Meta(gt=0, le=1e9)] = 1.0
    # How many recent blocks are counted; None for all, which makes new labels ever harder to reach.
    window: Annotated[int, Meta(ge=1, le=10**9)] | None = None
    # What the decoder's terms weigh against the classifier's; 0 leaves the classifier alone.
    weight: Annotated[float, Meta(ge=0, le=1e9)] = 1.0


class Decoder:
    """One dialogue's state. A block is a run of one speaker's turns with one label."""

    def __init__(self, settings: DecoderSettings) -> None:
        self._settings = settings
        self._last: dict[Hashable, str] = {}
        self._counts: Counter[str] = Counter()
        self._recent: deque[str] = deque()

    def choose(self, speaker: Hashable, probabilities: Mapping[str, float]) -> str:
        """The best label for this turn. It changes nothing; `accept` does."""
        shift, alpha, _, weight = msgspec.structs.astuple(self._settings)
        last, total = self._last.get(speaker), self._counts.total()

        def score(label: str) -> float:
            if probabilities[label] <= 0:
                return -math.inf
            prior = (
                1 - shift
                if label == last
                else shift * (self._counts[label] or alpha) / (total + alpha)
            )
            return math.log(probabilities[label]) + weight * math.log(prior)

        return max(probabilities, key=score)

    def shifts(self, speaker: Hashable, label: str) -> bool:
        """Whether `label` differs from the speaker's last; false on their first turn."""
        return self._last.get(speaker, label) != label

    def accept(self, speaker: Hashable, label: str) -> None:
        if self._last.get(speaker) == label:
            return
        self._last[speaker] = label
        self._counts[label] += 1
        if self._settings.window:
            self._recent.append(label)
            if len(self._recent) > self._settings.window:
                self._counts[self._recent.popleft()] -= 1

    def step(self, speaker: Hashable, probabilities: Mapping[str, float]) -> str:
        label = self.choose(speaker, probabilities)
        self.accept(speaker, label)
        return label
