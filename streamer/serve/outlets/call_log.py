"""What the hub remembers of one call."""

import time
from collections import deque
from typing import NamedTuple

from streamer.events import Alert, CallStart, Event, SpeechStart, Turn, to_json

REPLAY_SIZE = 1000  # events kept of each call


class Origin(NamedTuple):
    node: str | None  # None is this one
    run: int  # tells apart calls with one id: a later one's is larger


class Message(NamedTuple):
    call: str
    type: str
    seq: int | None
    text: str
    run: int = 0  # for an event that belongs to a call's own story

    @classmethod
    def of(cls, event: Event, run: int = 0) -> "Message":
        return cls(event.call, event.type, getattr(event, "seq", None), to_json(event), run)


class CallLog:
    def __init__(self, origin: Origin, earlier_seq: int = 0) -> None:
        self.node, self.run = origin
        self.live, self.lost = True, False
        self.touched_at = time.monotonic()  # of its last numbered event
        self.recent: deque[Message] = deque(maxlen=REPLAY_SIZE)
        self.seq = 0
        self.earlier_seq = earlier_seq  # how far a finished call with the same id got
        self._present: dict[tuple[str, str], Message] = {}
        self._unnumbered: dict[str, Message] = {}  # the latest of each type

    def present(self) -> list[Message]:
        """Enough to know the call's state now."""
        numbered = sorted(self._present.values(), key=lambda message: message.seq or 0)
        return [*numbered, *self._unnumbered.values()]

    def after(self, seq: int) -> list[Message]:
        later = [message for message in self.recent if (message.seq or 0) > seq]
        if self.live or self.lost:
            return [*later, *self._unnumbered.values()]
        last = [message for message in self._unnumbered.values() if message.type != "summary"]
        return later and [*later[:-1], *last, later[-1]]

    def add(self, event: Event, message: Message) -> None:
        if message.seq is None:
            self._unnumbered[message.type] = message
            return
        self.recent.append(message)
        self.seq, self.touched_at = message.seq, time.monotonic()
        if isinstance(event, CallStart):
            self._present["call_start", ""] = message
        elif isinstance(event, SpeechStart):
            self._present["speech_start", str(event.channel)] = message
        elif isinstance(event, Turn):
            self._present.pop(("speech_start", str(event.channel)), None)
            self._present["turn", event.speaker] = message
        elif isinstance(event, Alert):
            self._present[key := (f"alert {event.rule}", event.speaker or "")] = message
            if event.state == "cleared":
                del self._present[key]
