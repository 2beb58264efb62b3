"""The part that calls and chats share: turns in, events out, with no I/O and no wall clock."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import asdict

from streamer.bundle import Bundle
from streamer.dialogue.rules import Rule, SpeakerRule
from streamer.dialogue.summary import party_of, turn_span
from streamer.errors import InputError
from streamer.events import (
    Alert,
    CallEnd,
    CallStart,
    Error,
    Event,
    Gap,
    Hindsight,
    Notice,
    Partial,
    Party,
    Turn,
)
from streamer.session.hindsight import revise
from streamer.session.scorer import Scorer, TurnInput
from streamer.session.timeline import Timeline
from streamer.words.languages import ENGLISH, SUPPORTED, is_foreign
from streamer.words.masking import Masker

MAX_ID_LENGTH = 200
HINDSIGHT_TURNS = 1000  # of a live call


class Policy(NamedTuple):
    """What a tracker's calls have in common."""

    bundle: Bundle
    rules: Sequence[Rule]
    mask: bool
    hindsight: bool  # hold every event back until the end, and rescore


def check_call_id(call: str) -> None:
    if not 0 < len(call) <= MAX_ID_LENGTH:
        raise InputError(f"a call id has 1 to {MAX_ID_LENGTH} characters, not {len(call)}")


class Conversation:
    """A `Call` or a `Chat` has one, and passes all its events through `release`."""

    def __init__(self, policy: Policy, call: str, metadata: Mapping[str, str]) -> None:
        check_call_id(call)
        self.policy, self.timeline = policy, Timeline(call, policy.rules)
        self.started = self.ended = False
        self._metadata = dict(metadata)
        self._scorer = Scorer(policy.bundle, None if policy.hindsight else HINDSIGHT_TURNS)
        self._masker = Masker() if policy.mask else None
        self._foreign_speakers: set[str] = set()
        self._withheld: list[Event] = []

    def check_open(self) -> None:
        if self.ended:
            raise InputError(f"the call {self.timeline.call!r} has ended")

    def start(
        self, rate: int | None = None, parties: Sequence[Party] = (), mixed: bool = False
    ) -> list[Event]:
        """Give `call_start`, unless it has been given."""
        if self.started:
            return []
        self.started, model = True, self.policy.bundle.description
        fields = {"model": model.name, "labels": model.labels, "metadata": self._metadata}
        return [
            self.timeline.next_event(
                CallStart, rate=rate, parties=[*parties], mixed=mixed, **fields
            )
        ]

    def restore(self, earlier: Sequence[Event]) -> float:
        """Go on from the events of a node that was lost; give the time that they reached.

        Numbers, roles, totals and alerts continue. The networks start afresh.
        """
        timeline, reached = self.timeline, 0.0
        for event in earlier:
            if isinstance(event, CallStart):
                for party in event.parties:
                    timeline.join(party)
            elif isinstance(event, Turn):
                timeline.join(party_of(event, timeline.parties.get(event.speaker)))
                start, end = turn_span(event, reached)
                timeline.add_turn(asdict(event), start, end)
                reached, timeline.totals.turns = max(reached, end), event.turn
            elif isinstance(event, Gap):
                timeline.add_gap(event.seconds or 0)
                reached += event.seconds or 0
        timeline.seq, self.started = getattr(earlier[-1], "seq", 0), True
        return reached

    def join(self, party: Party, why_unscored: str) -> list[Event]:
        if not self.timeline.join(party) or party.scored or party.role:
            return []
        message = f"not scored: {why_unscored}"
        return [self.timeline.next_event(Notice, speaker=party.speaker, message=message)]

    def mask(self, speaker: str, text: str, language: str = ENGLISH) -> str:
        """Call it once for each turn's text, in order."""
        return self._masker.mask(speaker, text, language) if self._masker else text

    def note_missed_words(self) -> None:
        """They may have announced a secret."""
        if self._masker:
            self._masker.resume()

    def add_turn(self, turn: TurnInput) -> list[Event]:
        """Its party has joined, and its text is masked."""
        fields = self._fields(turn)
        scores = self._scorer.score(turn, fields["turn"])
        notices = self._report_language(turn)
        return notices + self.timeline.add_turn(fields | scores, turn.start, turn.end)

    def preview(self, turn: TurnInput) -> Partial:
        fields = self._fields(turn)
        scores = self._scorer.preview(turn, fields["turn"])
        return Partial(call=self.timeline.call, **fields, **scores)

    def add_gap(self, seconds: float) -> Gap:
        self.note_missed_words()
        return self.timeline.add_gap(seconds)

    def close(self, error: str | None, seconds: float | None) -> list[Event]:
        """`seconds` is the call's length, where it has a clock."""
        self.ended, timeline = True, self.timeline
        events: list[Event] = [timeline.next_event(Error, message=error)] if error else []
        return [*events, timeline.next_event(CallEnd, summary=timeline.totals.summary(seconds))]

    def hindsight(self) -> Hindsight:
        turns = revise(self.policy.bundle, [*self._scorer.past])
        return Hindsight(call=self.timeline.call, turns=turns)

    def release(self, events: list[Event]) -> list[Event]:
        """The events to publish now: under `hindsight`, none until the end, and then all."""
        if not self.policy.hindsight:
            return events
        self._withheld += events
        return [*self._rescored()] if self.ended else []

    def _report_language(self, turn: TurnInput) -> list[Event]:
        """Say once for each speaker that their words do not count."""
        speaker = turn.party.speaker
        if (
            not (is_foreign(turn.language) and turn.party.scored)
            or speaker in self._foreign_speakers
        ):
            return []
        self._foreign_speakers.add(speaker)
        message = (
            f"{'scored by voice alone' if turn.voice else 'not scored'} while their language is "
            f"{turn.language!r}: words count only in {', '.join(SUPPORTED)}"
        )
        return [
            self.timeline.next_event(Notice, speaker=speaker, message=message, reason="language")
        ]

    def _rescored(self) -> Iterator[Event]:
        """The call's events again, with the turns revised and all that follows from them."""
        revisions = {each.turn: asdict(each) for each in self.hindsight().turns}
        live, reached = self.timeline, 0.0
        emotion_rules = [rule for rule in self.policy.rules if isinstance(rule, SpeakerRule)]
        self.timeline = timeline = Timeline(live.call, emotion_rules)
        timeline.totals.lost_s = live.totals.lost_s
        for party in live.parties.values():
            timeline.join(party)
        for event in self._withheld:
            if isinstance(event, Turn):
                start, reached = turn_span(event, reached)
                fields = asdict(event) | revisions.get(event.turn, {})
                yield from timeline.add_turn(fields, start, reached)
            elif isinstance(event, CallEnd):
                yield from self.close(None, event.summary.duration)
            elif not (isinstance(event, Alert) and event.kind == "emotion"):
                yield timeline.next_event(type(event), **asdict(event))

    def _fields(self, turn: TurnInput) -> dict[str, Any]:
        party, typed = turn.party, turn.party.channel is None and not turn.spoken
        return {
            "turn": self.timeline.totals.turns + 1,
            "channel": party.channel,
            "speaker": party.speaker,
            "role": party.role,
            "start": None if typed else turn.start,
            "end": None if typed else turn.end,
            "text": turn.text,
            "language": turn.language,
        }
