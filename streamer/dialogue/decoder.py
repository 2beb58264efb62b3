"""Dialogical emotion decoding (Yeh et al. 2020). Live, it is greedy and in one pass: K=1, n=1."""

import heapq
import math
from collections import Counter, deque
from collections.abc import Hashable, Mapping, Sequence
from typing import Annotated, Literal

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
    # The paper's two ablations keep only one of the terms.
    terms: Literal["both", "shift", "assignment"] = "both"


class Decoder:
    """One dialogue's state. A block is a run of one speaker's turns with one label."""

    def __init__(self, settings: DecoderSettings) -> None:
        self._settings = settings
        self._last: dict[Hashable, str] = {}
        self._counts: Counter[str] = Counter()
        self._recent: deque[str] = deque()

    def scores(self, speaker: Hashable, probabilities: Mapping[str, float]) -> dict[str, float]:
        """Each label's log score for this turn. It changes nothing; `accept` does."""
        shift, alpha, _, weight, terms = msgspec.structs.astuple(self._settings)
        staying, shifting = (1, 1) if terms == "assignment" else (1 - shift, shift)
        last, total = self._last.get(speaker), self._counts.total()

        def prior(label: str) -> float:
            assigned = 1 if terms == "shift" else (self._counts[label] or alpha) / (total + alpha)
            return staying if label == last else shifting * assigned

        return {
            label: math.log(chance) + weight * math.log(prior(label))
            for label, chance in probabilities.items()
            if chance > 0
        }

    def choose(self, speaker: Hashable, probabilities: Mapping[str, float]) -> str:
        scores = self.scores(speaker, probabilities)
        return max(scores, key=scores.__getitem__)

    def after(self, speaker: Hashable, label: str) -> "Decoder":
        """A copy that has accepted the label."""
        other = Decoder(self._settings)
        other._last, other._counts = self._last.copy(), self._counts.copy()
        other._recent = self._recent.copy()
        other.accept(speaker, label)
        return other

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


def search(
    turns: Sequence[tuple[Hashable, Mapping[str, float]]],
    settings: DecoderSettings,
    beam: int = 1,
    repeats: int = 1,
) -> list[str]:
    """Beam search over the dialogue said `repeats` times. Give the labels of the last time."""
    paths, choices = [(0.0, Decoder(settings))], []
    for speaker, probabilities in [*turns] * repeats:
        candidates = (
            (total + score, parent, label)
            for parent, (total, decoder) in enumerate(paths)
            for label, score in decoder.scores(speaker, probabilities).items()
        )
        best = heapq.nlargest(beam, candidates, key=lambda candidate: candidate[0])
        paths = [(t - best[0][0], paths[n][1].after(speaker, label)) for t, n, label in best]
        choices.append(best)
    labels, place = [], 0
    for best in reversed(choices[len(choices) - len(turns) :]):
        _, place, label = best[place]
        labels.append(label)
    return labels[::-1]
