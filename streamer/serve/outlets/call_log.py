"""What the hub remembers of one call: its recent events, and its present state."""

import time
from collections import deque
from itertools import islice
from typing import NamedTuple

from streamer.events import (
    Alert,
    CallStart,
    Event,
    Hindsight,
    SpeechStart,
    SummarySoFar,
    Turn,
    to_json,
)
from streamer.storage.alerts import quoted_turns
from streamer.storage.summary import SummaryBuilder

REPLAY_SIZE = 1000  # events kept of each call
_LANDMARKS = 400  # events kept for longer than that: all but speech, and the turns behind alerts
_QUOTABLE = 100  # of the latest turns, those that an alert can quote


def start_time(run: int) -> float:
    """The Unix time at which a run began."""
    return run / 1e9


def run_of(started: float) -> int:
    """The inverse of `start_time`: that gives the same time for this run."""
    return round(started * 1e9)


class Origin(NamedTuple):
    """The node that holds a call, and which of the calls with that id it is."""

    node: str | None  # None is this one
    run: int  # when the call began, in nanoseconds of Unix time; larger for each reuse of an id


class Message(NamedTuple):
    """An event, encoded once for all subscribers."""

    call: str
    type: str
    seq: int | None
    text: str
    run: int = 0  # 0 for a gap that only says what one subscriber missed
    at: float = 0.0  # the Unix time at which this node published the event

    @classmethod
    def of(cls, event: Event, run: int = 0) -> "Message":
        seq = getattr(event, "seq", None)
        return cls(event.call, event.type, seq, to_json(event), run, time.time())


class CallLog:
    """One run of a call, for subscribers who join late and for a node that resumes it."""

    def __init__(self, call: str, origin: Origin, earlier_seq: int = 0) -> None:
        self.call = call
        self.node, self.run = origin
        self.live, self.lost = True, False
        self.lost_at = 0.0  # Unix time
        self.touched_at = time.monotonic()  # of its last numbered event
        self.recent: deque[Message] = deque(maxlen=REPLAY_SIZE)
        self.seq = 0
        self.earlier_seq = earlier_seq  # how far a finished call with the same id got
        self._present: dict[tuple[str, str], Message] = {}
        self._turns: deque[tuple[int, Message]] = deque(maxlen=_QUOTABLE)  # with their numbers
        self._landmarks: deque[Message] = deque(maxlen=_LANDMARKS)
        self._hindsight: list[Message] = []  # at most one
        self._summary: Message | None = None  # until the next turn
        self._totals = SummaryBuilder()
        self._complete = True  # no event has been missed

    @property
    def start(self) -> Message | None:
        return self._present.get(("call_start", ""))

    def raised(self, alert: Alert) -> Message | None:
        """The event that raised this alert, while it stands."""
        return self._present.get(_alert_key(alert))

    def quoted_by(self, alert: Alert) -> list[Message]:
        numbers = quoted_turns(alert)
        return [message for number, message in self._turns if number in numbers]

    def present(self, with_summary: bool = True) -> list[Message]:
        """Enough to know the call's state now. `call_start` is there, however old it is."""
        numbered = sorted(self._present.values(), key=lambda message: message.seq or 0)
        return numbered + self._unnumbered(with_summary)

    def after(self, seq: int, with_summary: bool = True) -> list[Message]:
        """The events after `seq` that are still kept."""
        return self._completed([m for m in self.recent if (m.seq or 0) > seq], with_summary)

    def recap(self, turns: int, with_summary: bool) -> list[Message]:
        """The present state, the latest `turns`, and the call's alerts, notices and end."""
        latest = islice((each for each in reversed(self.recent) if each.type == "turn"), turns)
        kept = {m.seq or 0: m for m in (*self._present.values(), *self._landmarks, *latest)}
        return self._completed([kept[seq] for seq in sorted(kept)], with_summary)

    def summary(self) -> Message | None:
        """The `summary` up to the latest turn: the one published, or else worked out now.

        None before the first turn, and if only the node that holds the call has seen all of it.
        """
        if not self._summary and self._totals.turns and (self._complete or self.node is None):
            event = SummarySoFar(call=self.call, summary=self._totals.summary())
            self._summary = Message.of(event, self.run)
        return self._summary

    def add(self, event: Event, message: Message) -> None:
        if isinstance(event, SummarySoFar):
            self._summary = message
        elif isinstance(event, Hindsight):
            self._hindsight = [message]
        if message.seq is None:
            return
        self.recent.append(message)
        self.seq, self.touched_at = message.seq, time.monotonic()
        self._totals.add(event)
        if isinstance(event, CallStart):
            self._present["call_start", ""] = message
        elif isinstance(event, SpeechStart):
            self._present["speech_start", str(event.channel)] = message
        elif isinstance(event, Turn):
            self._present.pop(("speech_start", str(event.channel)), None)
            self._present["turn", event.speaker] = message
            self._turns.append((event.turn, message))
            self._summary = None
        elif isinstance(event, Alert) and event.state == "raised":
            self._present[_alert_key(event)] = message
            self._landmarks.extend(self.quoted_by(event))
        elif isinstance(event, Alert):
            self._present.pop(_alert_key(event), None)
        if not isinstance(event, SpeechStart | Turn):
            self._landmarks.append(message)

    def add_gap(self, gap: Event) -> None:
        """Note that events were missed. `recent` begins again, since it must have no holes."""
        self.recent.clear()
        self._totals.add(gap)
        self._summary, self._complete = None, False

    def erase(self) -> None:
        """Forget the events so far, but for `call_start`."""
        self.recent.clear()
        self._turns.clear()
        self._landmarks.clear()
        self._hindsight = []
        self._present = {key: m for key, m in self._present.items() if m.type == "call_start"}

    def _completed(self, numbered: list[Message], with_summary: bool) -> list[Message]:
        """Add the events that have no number. `call_end` stays last."""
        if self.live or self.lost:
            return numbered + self._unnumbered(with_summary)
        return numbered and [*numbered[:-1], *self._hindsight, numbered[-1]]

    def _unnumbered(self, with_summary: bool) -> list[Message]:
        summary = self.summary() if with_summary else None
        return ([summary] if summary else []) + self._hindsight


def _alert_key(alert: Alert) -> tuple[str, str]:
    return f"alert {alert.rule}", alert.speaker or ""
