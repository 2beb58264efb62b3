"""Watch a call for its alert rules. They use the probabilities, and not the decoded labels."""

import math
import re
from collections import deque
from collections.abc import Sequence
from typing import Literal, NamedTuple

from streamer.dialogue.evidence import Evidence, chance
from streamer.dialogue.rules import (
    EmotionRule,
    FallRule,
    OverlapRule,
    PhraseRule,
    Rule,
    SilenceRule,
    SpeakerRule,
)
from streamer.dialogue.summary import Overlap, RecentSpeech, Timed, length, mean_sentiment
from streamer.events import Party

Kind = Literal["emotion", "silence", "overlap", "phrase"]
_FALLEN_BELOW = -0.5  # from cheerful to matter-of-fact is no cause for alarm


class Change(NamedTuple):
    rule: str
    kind: Kind
    state: Literal["raised", "cleared"]
    time: float
    speaker: str | None
    role: str | None
    turns: list[int]


class _Latch:
    """An alert is raised once, cleared once, and then rests for its cool-down."""

    def __init__(self, rule: Rule, kind: Kind, party: Party | None = None) -> None:
        self.raised = False
        self._rule, self._kind = rule, kind
        self._who: tuple[str | None, str | None] = (
            (party.speaker, party.role) if party else (None, None)
        )
        self._rests_until = -math.inf

    def set(self, raised: bool, time: float, turns: Sequence[int]) -> list[Change]:
        if raised == self.raised or (raised and time < self._rests_until):
            return []
        self.raised = raised
        if raised:
            return [Change(self._rule.name, self._kind, "raised", time, *self._who, [*turns])]
        self._rests_until = time + self._rule.cooldown
        return [Change(self._rule.name, self._kind, "cleared", time, *self._who, [*turns])]


class _SpeakerWatch:
    def __init__(self, rule: SpeakerRule, party: Party) -> None:
        self._rule, self._latch = rule, _Latch(rule, "emotion", party)
        self._forget()
        self._calm = RecentSpeech(rule.recovery)

    def _forget(self) -> None:
        self._window = RecentSpeech(self._rule.window)
        self._latest = RecentSpeech(self._rule.seconds)
        rule = self._rule
        self._evidence = Evidence(rule) if isinstance(rule, EmotionRule) and rule.evidence else None

    def on_turn(self, turn: Timed) -> list[Change]:
        if turn.probabilities is None:  # text that cannot be judged is not a sign of calm
            return []
        evidence = self._evidence if "words" in turn.inputs else None
        if not self._latch.raised:
            if evidence:
                self._window.add(turn)
                causes = evidence.add(turn)
            else:
                causes = self._fall(turn) if isinstance(self._rule, FallRule) else self._spell(turn)
            return self._latch.set(bool(causes), turn.end, [each.turn for each in causes])
        self._calm.add(turn)
        if evidence.lingers(turn) if evidence else self._troubled(turn):
            self._calm = RecentSpeech(self._rule.recovery)
        if self._calm.seconds < self._rule.recovery and not (evidence and evidence.ends(turn)):
            return []
        calm, self._calm = self._calm.turns, RecentSpeech(self._rule.recovery)
        self._forget()  # what raised this alert must not raise the next
        for each in calm:
            self._window.add(each)
        return self._latch.set(False, turn.end, [each.turn for each in calm])

    def _troubled(self, turn: Timed) -> bool:
        rule, sentiment = self._rule, turn.sentiment or 0
        if isinstance(rule, EmotionRule):
            return chance(rule, turn) >= rule.threshold
        return sentiment <= (_FALLEN_BELOW if isinstance(rule, FallRule) else rule.threshold)

    def _spell(self, turn: Timed) -> list[Timed]:
        """The troubled turns of the window, if they fill enough of it."""
        self._window.add(turn)
        troubled = [each for each in self._window.turns if self._troubled(each)]
        seconds = sum(map(length, troubled))
        if troubled and troubled[0] is self._window.turns[0]:  # the oldest may stick out of it
            seconds -= max(0, self._window.seconds - self._rule.window)
        return troubled if seconds >= self._rule.seconds and self._troubled(turn) else []

    def _fall(self, turn: Timed) -> list[Timed]:
        """The latest turns, if they lie far below the window that came before them."""
        for earlier in self._latest.add(turn):
            self._window.add(earlier)
        before, now = mean_sentiment(self._window.turns), mean_sentiment(self._latest.turns)
        if before is None or now is None or self._window.seconds < self._rule.seconds / 2:
            return []
        fallen = now <= min(_FALLEN_BELOW, before - self._rule.threshold) and self._troubled(turn)
        return [*self._latest.turns] if fallen else []


class _PhraseWatch:
    def __init__(self, rule: PhraseRule, party: Party) -> None:
        self._rule, self._latch = rule, _Latch(rule, "phrase", party)
        self._phrases = [_spaced(phrase) for phrase in rule.phrases]
        self._said_at = 0.0

    def on_turn(self, turn: Timed) -> list[Change]:
        text = _spaced(turn.text or "")
        if any(phrase in text for phrase in self._phrases):
            self._said_at = turn.end
            return self._latch.set(True, turn.end, [turn.turn])
        lasting = turn.end - self._said_at < self._rule.seconds
        return [] if lasting else self._latch.set(False, turn.end, [turn.turn])


def _spaced(text: str) -> str:
    """Whole words in one case, so that punctuation does not matter and "cancel" is no "cancer"."""
    return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])


class _OverlapWatch:
    def __init__(self, rule: OverlapRule) -> None:
        self._rule, self._latch = rule, _Latch(rule, "overlap")
        self._recent: deque[tuple[Timed, Overlap]] = deque()

    def update(self, time: float, pairs: Sequence[tuple[Timed, Overlap]] = ()) -> list[Change]:
        self._recent.extend(pairs)
        while self._recent and self._recent[0][0].end < time - self._rule.window:
            self._recent.popleft()
        seconds = sum(overlap.seconds for _, overlap in self._recent)
        holds = seconds >= self._rule.seconds / (2 if self._latch.raised else 1)
        turns = {number for turn, overlap in self._recent for number in (turn.turn, overlap.turn)}
        return self._latch.set(holds, time, sorted(turns) if holds else [])


class Alerts:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._speakers: dict[str, list[_SpeakerWatch | _PhraseWatch]] = {}
        self._overlaps = [_OverlapWatch(rule) for rule in rules if isinstance(rule, OverlapRule)]
        self._silences = [(r, _Latch(r, "silence")) for r in rules if isinstance(r, SilenceRule)]
        self._quiet_since, self._last_turn = math.inf, 0  # waiting for a first word is no silence

    def join(self, party: Party) -> None:
        watches = self._speakers[party.speaker] = []
        for rule in self._rules:
            if isinstance(rule, SpeakerRule | PhraseRule) and (
                rule.role == party.role if rule.role else party.scored
            ):
                watches.append(
                    _PhraseWatch(rule, party)
                    if isinstance(rule, PhraseRule)
                    else _SpeakerWatch(rule, party)
                )

    def on_turn(self, turn: Timed, overlaps: Sequence[Overlap]) -> list[Change]:
        self._quiet_since, self._last_turn = turn.end, turn.turn
        pairs = [(turn, overlap) for overlap in overlaps]
        return [
            *(c for _, latch in self._silences for c in latch.set(False, turn.start, [turn.turn])),
            *(c for watch in self._speakers[turn.speaker] for c in watch.on_turn(turn)),
            *(c for watch in self._overlaps for c in watch.update(turn.end, pairs)),
        ]

    def on_quiet(self, time: float) -> list[Change]:
        changes = [change for watch in self._overlaps for change in watch.update(time)]
        for rule, latch in self._silences:
            if time - self._quiet_since >= rule.seconds:
                changes += latch.set(True, time, [self._last_turn])
        return changes

    def on_loss(self, seconds: float) -> None:
        """Audio that was lost is not known to have been silent."""
        self._quiet_since += seconds
