"""What the hub remembers of one call: its recent events, and its present state."""

import time
from collections import deque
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
from streamer.storage.summary import SummaryBuilder

REPLAY_SIZE = 1000  # events kept of each call


def start_time(run: int) -> float:
    """The Unix time at which a run began."""
    return run / 1e9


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

    @classmethod
    def of(cls, event: Event, run: int = 0) -> "Message":
        return cls(event.call, event.type, getattr(event, "seq", None), to_json(event), run)


class CallLog:
    """One run of a call, for subscribers who join late and for a node that resumes it."""

    def __init__(self, call: str, origin: Origin, earlier_seq: int = 0) -> None:
        self.call = call
        self.node, self.run = origin
        self.live, self.lost = True, False
        self.touched_at = time.monotonic()  # of its last numbered event
        self.recent: deque[Message] = deque(maxlen=REPLAY_SIZE)
        self.seq = 0
        self.earlier_seq = earlier_seq  # how far a finished call with the same id got
        self._present: dict[tuple[str, str], Message] = {}
        self._hindsight: list[Message] = []  # at most one
        self._summary: Message | None = None  # until the next turn
        self._totals = SummaryBuilder()
        self._complete = True  # no event has been missed

    def present(self, with_summary: bool = True) -> list[Message]:
        """Enough to know the call's state now. `call_start` is there, however old it is."""
        numbered = sorted(self._present.values(), key=lambda message: message.seq or 0)
        return numbered + self._unnumbered(with_summary)

    def after(self, seq: int, with_summary: bool = True) -> list[Message]:
        """The events after `seq` that are still kept."""
        later = [message for message in self.recent if (message.seq or 0) > seq]
        if self.live or self.lost:
            return later + self._unnumbered(with_summary)
        return later and [*later[:-1], *self._hindsight, later[-1]]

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
            self._summary = None
        elif isinstance(event, Alert):
            self._present[key := (f"alert {event.rule}", event.speaker or "")] = message
            if event.state == "cleared":
                del self._present[key]

    def add_gap(self, gap: Event) -> None:
        """Note that events were missed. `recent` begins again, since it must have no holes."""
        self.recent.clear()
        self._totals.add(gap)
        self._summary, self._complete = None, False

    def erase(self) -> None:
        """Forget the events so far, but for `call_start`."""
        self.recent.clear()
        self._hindsight = []
        self._present = {key: m for key, m in self._present.items() if m.type == "call_start"}

    def _unnumbered(self, with_summary: bool) -> list[Message]:
        summary = self.summary() if with_summary else None
        return ([summary] if summary else []) + self._hindsight
