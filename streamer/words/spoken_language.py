"""Which language a speaker is speaking, from the evidence of all their turns."""

from collections.abc import Mapping
from typing import NamedTuple

from streamer.words.languages import ENGLISH, SUPPORTED

# These are natural logs of odds.
_ENGLISH_START, _SUPPORTED_START = 3.0, 1.0  # the lead over other languages, before any turn
_MAX_LEAD = 5.0  # so that a speaker can switch, in one or two clear turns
_ENGLISH_BIAS = 1.5  # Whisper takes a short or unclear turn of any language for English
_FULL_WEIGHT_S = 2.0  # a shorter turn counts for less


class LanguageBelief(NamedTuple):
    """The likeliest language, and each one's log odds against it."""

    language: str = ENGLISH
    scores: Mapping[str, float] = {}

    def after(self, log_probs: Mapping[str, float], seconds: float) -> "LanguageBelief":
        """Add what Whisper makes of one turn."""
        weight = min(1, seconds / _FULL_WEIGHT_S)
        scores = {
            code: self.scores.get(code, _start(code)) + weight * log_prob
            for code, log_prob in log_probs.items()
        }
        if self.language != ENGLISH:
            scores[ENGLISH] -= weight * _ENGLISH_BIAS
        best = max(scores, key=scores.__getitem__)
        return LanguageBelief(
            best, {code: max(score - scores[best], -_MAX_LEAD) for code, score in scores.items()}
        )


def _start(code: str) -> float:
    return _ENGLISH_START if code == ENGLISH else _SUPPORTED_START * (code in SUPPORTED)
