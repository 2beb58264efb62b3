"""Which language a speaker is speaking, from the evidence of all their turns."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamer.words.languages import ENGLISH, SUPPORTED

_OTHER = "other"  # all the languages that are not supported, taken together
# These are natural logs of odds.
_START = dict.fromkeys(SUPPORTED, 1.0) | {ENGLISH: 3.0, _OTHER: 0.0}
_MAX_LEAD = 5.0  # so that a speaker can switch, in one or two clear turns
_ACCENT_BIAS = 2.0  # Whisper takes strongly accented English for the speaker's first language
_ENGLISH_BIAS = 1.5  # and a short or unclear turn of any language for English
_FULL_WEIGHT_S = 2.0  # a shorter turn counts for less


class LanguageBelief(NamedTuple):
    """The likeliest language. Scores are log odds against the best of their kind."""

    language: str = ENGLISH
    scores: Mapping[str, float] = _START
    other_scores: Mapping[str, float] = {}  # which one it is, if it is not supported

    def after(self, log_probs: Mapping[str, float], seconds: float) -> "LanguageBelief":
        """Add what Whisper makes of one turn."""
        others = {code: value for code, value in log_probs.items() if code not in SUPPORTED}
        evidence = {code: log_probs[code] for code in SUPPORTED}
        evidence[_OTHER] = float(np.logaddexp.reduce([*others.values()]))
        if self.language == ENGLISH:
            evidence[_OTHER] -= _ACCENT_BIAS
        else:
            evidence[ENGLISH] -= _ENGLISH_BIAS
        weight = min(1, seconds / _FULL_WEIGHT_S)
        best, scores = _add(self.scores, evidence, weight)
        best_other, other_scores = _add(self.other_scores, others, weight)
        return LanguageBelief(best_other if best == _OTHER else best, scores, other_scores)


def _add(
    scores: Mapping[str, float], evidence: Mapping[str, float], weight: float
) -> tuple[str, dict[str, float]]:
    """The best, and the new scores."""
    sums = {code: scores.get(code, 0) + weight * value for code, value in evidence.items()}
    best = max(sums, key=sums.__getitem__)
    return best, {code: max(value - sums[best], -_MAX_LEAD) for code, value in sums.items()}
