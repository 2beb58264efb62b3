"""What calls and chats share: measured turns in, events out, with no I/O and no wall clock."""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from streamer.bundle import Bundle
from streamer.dialogue.alerts import Alerts, Change
from streamer.dialogue.cell import DialogueState, Inputs, Step, compact_inputs, make_inputs
from streamer.dialogue.decoder import Decoder
from streamer.dialogue.rules import Rule
from streamer.dialogue.summary import Timed, Totals
from streamer.errors import InputError
from streamer.events import (
    Alert,
    Attended,
    CallEnd,
    CallStart,
    Error,
    Event,
    Gap,
    Hindsight,
    Partial,
    Party,
    Summary,
    Turn,
)
from streamer.features.voice import VoiceFeatures
from streamer.session.hindsight import Remembered, revise
from streamer.words.masking import Masker

MAX_ID_LENGTH = 200
REMEMBERED_TURNS = 1000  # of a live call, for hindsight


class Policy(NamedTuple):
    """What a tracker's calls have in common."""

    bundle: Bundle
    rules: Sequence[Rule]
    mask: bool
    hindsight: bool  # hold every event back until the end, and rescore


class Draft(NamedTuple):
    """A scored turn that has changed nothing yet."""

    party: Party
    start: float
    end: float
    voice: VoiceFeatures | None
    text: str | None
    inputs: Inputs
    step: Step


def check_call_id(call: str) -> None:
    if not 0 < len(call) <= MAX_ID_LENGTH:
        raise InputError(f"a call id has 1 to {MAX_ID_LENGTH} characters, not {len(call)}")


class Conversation:
    """Use it from one thread at a time."""

    def __init__(self, policy: Policy, call: str, metadata: Mapping[str, str]) -> None:
        check_call_id(call)
        self.id = call
        self.parties: list[Party] = []  # so far
        self._policy, self._model = policy, policy.bundle.description
        self._opening: dict[str, Any] = {
            "rate": None,
            "metadata": dict(metadata),
            "model": self._model.name,
            "labels": self._model.labels,
        }
        self._dialogue = DialogueState(policy.bundle.cell)
        self._decoder = Decoder(self._model.decoder)
        self._totals = Totals()
        self._alerts = Alerts(policy.rules)
        self._last_end: dict[str, float] = {}
        self._masker = Masker()
        self.began_after = 0  # the last `seq` of whoever held this call before
        self._seq = itertools.count(1)
        self._started = self._ended = False
        self._resumed: list[Event] = []
        self._withheld: list[Event] = []
        self._past: deque[Remembered] = deque(maxlen=None if policy.hindsight else REMEMBERED_TURNS)

    @property
    def seconds(self) -> float | None:
        """The call's clock, if it has one."""
        return None

    def summary(self) -> Summary:
        """The call so far, up to its latest turn."""
        return self._totals.summary()

    def start(self) -> list[Event]:
        """Give `call_start`, unless it has been given."""
        if self._ended:
            raise InputError(f"the call {self.id!r} has ended")
        if self._started:
            resumed, self._resumed = self._resumed, []
            return resumed
        self._started = True
        return [CallStart(**self._header(), parties=[*self.parties], **self._opening)]

    def resume(self, earlier: Sequence[Event], away_s: float) -> None:
        """Go on from the events of a node that was lost; `start` then gives a gap.

        Numbers, times, totals and alerts continue. The networks start afresh.
        """
        reached = 0.0
        for turn in (event for event in earlier if isinstance(event, Turn)):
            self._join(Party(turn.channel, turn.speaker, turn.role, turn.emotion is not None))
            timed = Timed(turn, turn.start or 0, turn.end or 0)
            if turn.end is not None:
                self._alerts.on_turn(timed, self._totals.add(timed))
            reached, self._totals.turns = max(reached, timed.end), turn.turn
        self.began_after = getattr(earlier[-1], "seq", 0)
        self._seq, self._started = itertools.count(self.began_after + 1), True
        self._resumed = [self._lose(away_s)]
        self._move_clock(reached + away_s)

    def close(self, error: str | None = None) -> list[Event]:
        """Give the last events without touching the audio, which may be what failed."""
        self._ended = True
        events: list[Event] = [Error(**self._header(), message=error)] if error else []
        return [*events, CallEnd(**self._header(), summary=self._totals.summary(self.seconds))]

    def hindsight(self) -> Hindsight:
        """The turns so far, rescored with all of them known."""
        return Hindsight(call=self.id, turns=revise(self._policy.bundle, [*self._past]))

    def _release(self, events: list[Event]) -> list[Event]:
        if not self._policy.hindsight:
            return events
        self._withheld += events
        return [*self._retell()] if self._ended else []

    def _retell(self) -> Iterator[Event]:
        """The call's events again, with the turns revised and all that follows from them."""
        revisions = {each.turn: asdict(each) for each in self.hindsight().turns}
        lost_s, past = self._totals.lost_s, iter(self._past)
        self._seq, self._totals, alerts = itertools.count(1), Totals(), Alerts(self._policy.rules)
        self._totals.lost_s = lost_s
        for party in self.parties:
            self._totals.join(party)
            alerts.join(party)
        for event in self._withheld:
            if isinstance(event, Turn):
                yield (turn := replace(event, **revisions.get(event.turn, {}), **self._header()))
                timed = Timed(turn, *next(past)[2:4])
                changes = alerts.on_turn(timed, self._totals.add(timed))
                yield from self._announce([each for each in changes if each.kind == "emotion"])
            elif isinstance(event, CallEnd):
                yield from self.close()
            elif not (isinstance(event, Alert) and event.kind == "emotion"):
                yield replace(event, **self._header())

    def _move_clock(self, seconds: float) -> None:
        raise NotImplementedError

    def _join(self, party: Party) -> None:
        if any(known.speaker == party.speaker for known in self.parties):
            return
        self.parties.append(party)
        self._totals.join(party)
        self._alerts.join(party)

    def _draft(
        self,
        party: Party,
        start: float,
        end: float,
        voice: VoiceFeatures | None,
        text: str | None = None,
    ) -> Draft:
        last_end = self._last_end.get(party.speaker, -math.inf)
        if text and self._policy.mask:
            text = self._masker.mask(party.speaker, text)
        reader = self._policy.bundle.text_encoder
        words = reader.encode(text) if reader and party.scored and text is not None else None
        inputs = make_inputs(voice, words, start - last_end)
        step = self._dialogue.try_step(party.speaker, inputs)
        return Draft(party, start, end, voice, text, inputs, step)

    def _preview(self, draft: Draft) -> Partial:
        return Partial(call=self.id, **self._fields(draft))

    def _take(self, draft: Draft) -> list[Event]:
        self._join(draft.party)
        turn = Turn(**self._header(), **self._fields(draft))
        self._dialogue.accept(turn.speaker, draft.step)
        if turn.emotion:
            self._decoder.accept(turn.speaker, turn.emotion)
        self._last_end[turn.speaker] = draft.end
        chances = draft.step.probabilities[0] if turn.emotion else None
        inputs = compact_inputs(draft.inputs, draft.step)
        self._past.append(
            Remembered(turn.turn, turn.speaker, draft.start, draft.end, inputs, chances)
        )
        timed = Timed(turn, draft.start, draft.end)
        changes = self._alerts.on_turn(timed, self._totals.add(timed))
        return [turn, *self._announce(changes)]

    def _fields(self, draft: Draft) -> dict[str, Any]:
        party, step = draft.party, draft.step
        used = [name for name in ("voice", "words") if name in draft.inputs]
        fields: dict[str, Any] = {
            "turn": self._totals.turns + 1,
            "channel": party.channel,
            "speaker": party.speaker,
            "role": party.role,
            "start": None if party.channel is None else draft.start,
            "end": None if party.channel is None else draft.end,
            "text": draft.text,
            "inputs": used,
        }
        if not used:
            return fields
        chances = dict(zip(self._model.labels, step.probabilities[0].tolist(), strict=True))
        emotion = self._decoder.choose(party.speaker, chances)
        return fields | {
            **self._model.verdict(chances, emotion),
            "shift": self._decoder.shifts(party.speaker, emotion),
            "prosody": draft.voice and draft.voice.prosody,
            "attended": _most_attended(step.attention[0].tolist(), self._totals.turns),
        }

    def _lose(self, seconds: float) -> Gap:
        self._alerts.on_loss(seconds)
        self._totals.lost_s += seconds
        return Gap(**self._header(), lost="audio", seconds=round(seconds, 3))

    def _announce(self, changes: list[Change]) -> list[Event]:
        return [Alert(**self._header(), **change._asdict()) for change in changes]

    def _header(self) -> dict[str, Any]:
        return {"call": self.id, "seq": next(self._seq)}


def _most_attended(weights: list[float], earlier_turns: int) -> list[Attended]:
    numbered = zip(reversed(weights), range(earlier_turns, 0, -1), strict=False)
    return [Attended(turn, round(weight, 3)) for weight, turn in heapq.nlargest(3, numbered)]
