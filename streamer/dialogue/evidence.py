"""Evidence for an emotion rule, from turns whose words were scored: Page's cumulative sum.

How long a complaint takes to say tells little, so these turns are weighed and not timed.
"""

import math
from collections import deque

from streamer.dialogue.rules import EmotionRule
from streamer.dialogue.summary import Timed, length

# Shares of a rule's threshold: above the first a turn adds evidence; below the second it is calm.
_ADDS_ABOVE, _CALM_BELOW = 0.6, 0.25
_PLEASED_ABOVE = 0.3  # in sentiment
_FULL_WEIGHT_S = 1.5  # a shorter turn counts in proportion
_MOST_AGAINST = 0.5  # in log odds: one calm turn does not undo a complaint
_FLOOR = 1e-3  # on probabilities, to keep log odds finite
_MAX_CAUSES = 20


class Evidence:
    """One speaker's."""

    def __init__(self, rule: EmotionRule) -> None:
        self._rule, self._total = rule, 0.0
        self._causes: deque[Timed] = deque(maxlen=_MAX_CAUSES)

    def add(self, turn: Timed) -> list[Timed]:
        """The turns behind the sum, if this one takes it to the rule's `evidence`."""
        rule = self._rule
        lead = _log_odds(chance(rule, turn)) - _log_odds(_ADDS_ABOVE * rule.threshold)
        weight = min(1, length(turn) / _FULL_WEIGHT_S)
        self._total = max(0, self._total + weight * max(lead, -_MOST_AGAINST))
        if lead > 0:
            self._causes.append(turn)
        elif not self._total:
            self._causes.clear()
        return [*self._causes] if lead > 0 and self._total >= (rule.evidence or math.inf) else []

    def lingers(self, turn: Timed) -> bool:
        """Routine words from someone who was upset are no sign that it is over."""
        return chance(self._rule, turn) >= _CALM_BELOW * self._rule.threshold

    def ends(self, turn: Timed) -> bool:
        """Whether the turn, as real thanks do, shows at once that the trouble is over."""
        pleased = (turn.sentiment or 0) > _PLEASED_ABOVE
        return pleased and chance(self._rule, turn) < self._rule.threshold


def chance(rule: EmotionRule, turn: Timed) -> float:
    """That the turn shows one of the rule's emotions."""
    return sum((turn.probabilities or {}).get(label, 0) for label in set(rule.emotions))


def _log_odds(probability: float) -> float:
    return math.log((probability + _FLOOR) / (1 - probability + _FLOOR))
