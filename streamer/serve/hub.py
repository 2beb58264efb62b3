"""Fan events out to subscribers. Publishing never waits, and nobody loses events untold.

Everything here runs on the event loop.
"""

import asyncio
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from streamer.events import (
    TYPES,
    Alert,
    CallEnd,
    CallStart,
    Event,
    Gap,
    SpeechStart,
    SummarySoFar,
    Turn,
    to_json,
)
from streamer.serve import metrics

PROVISIONAL = {"partial", "summary"}  # no `seq`, only for those who ask, and soon outdated
DEFAULT_TYPES = frozenset(TYPES) - PROVISIONAL
QUEUE_SIZE = 10_000  # events a subscriber may be behind; past it, the oldest give way to a gap
REPLAY_SIZE = 1000  # events kept of each call
ENDED_CALLS, ENDED_CALL_S = 250, 300.0  # how many finished calls are kept, and for how long
_PARTIAL_BACKLOG = 16  # a reader further behind would only get partials that are stale


class Message(NamedTuple):
    call: str
    type: str
    seq: int | None
    text: str

    @classmethod
    def of(cls, event: Event) -> "Message":
        return cls(event.call, event.type, getattr(event, "seq", None), to_json(event))


def _missed(call: str, events: int | None) -> Message:
    return Message.of(Gap(call=call, seq=None, lost="events", events=events))


class Subscription:
    def __init__(self, types: frozenset[str]) -> None:
        self.types = types
        self._queue: deque[Message] = deque()
        self._dropped: Counter[str] = Counter()
        self._ready = asyncio.Event()
        self.closed = False

    @property
    def backlog(self) -> int:
        return len(self._queue) + len(self._dropped)

    def offer(self, message: Message) -> None:
        if message.type in self.types and (
            message.type != "partial" or self.backlog < _PARTIAL_BACKLOG
        ):
            self.put(message)

    def catch_up(self, messages: Iterable[Message]) -> None:
        for message in messages:
            if message.type in self.types:
                self.put(message)

    def put(self, message: Message) -> None:
        if (
            len(self._queue) >= QUEUE_SIZE
            and (oldest := self._queue.popleft()).type not in PROVISIONAL
        ):
            self.miss(oldest.call, 1)
            metrics.lost_events.inc()
        self._queue.append(message)
        self._ready.set()

    def miss(self, call: str, events: int) -> None:
        """Count events that the reader will not get. Their gap comes before all that is queued."""
        # The empty id stands for all further calls, so that this count is bounded too.
        known = call in self._dropped or len(self._dropped) < QUEUE_SIZE
        self._dropped[call if known else ""] += events

    def close(self) -> None:
        """Let the reader finish what is queued, and stop."""
        self.closed = True
        self._ready.set()

    async def take(self, most: int = 100) -> list[Message]:
        """Wait for messages; none means closed. It is safe to cancel."""
        while not self.backlog and not self.closed:
            self._ready.clear()
            await self._ready.wait()
        gaps = [_missed(call, count) for call, count in self._dropped.items()]
        self._dropped.clear()
        return gaps + [self._queue.popleft() for _ in range(min(most, len(self._queue)))]


class _CallLog:
    def __init__(self, earlier_seq: int) -> None:
        self.recent: deque[Message] = deque(maxlen=REPLAY_SIZE)
        self.present: dict[tuple[str, str], Message] = {}
        self.summary: list[Message] = []  # the latest, if there is one
        self.seq = 0
        self.earlier_seq = earlier_seq  # how far a finished call with the same id got

    def add(self, event: Event, message: Message) -> None:
        if isinstance(event, SummarySoFar):
            self.summary = [message]
            return
        self.recent.append(message)
        self.seq += 1
        if isinstance(event, CallStart):
            self.present["call_start", ""] = message
        elif isinstance(event, SpeechStart):
            self.present["speech_start", str(event.channel)] = message
        elif isinstance(event, Turn):
            self.present.pop(("speech_start", str(event.channel)), None)
            self.present["turn", event.speaker] = message
        elif isinstance(event, Alert):
            self.present[key := (f"alert {event.rule}", event.speaker or "")] = message
            if event.state == "cleared":
                del self.present[key]


class Hub:
    def __init__(self) -> None:
        self._subscriptions: dict[str | None, set[Subscription]] = defaultdict(set)
        self._live: dict[str, _CallLog] = {}
        self._ended: dict[str, tuple[float, _CallLog]] = {}

    def publish(self, events: Iterable[Event]) -> None:
        for event in events:
            message = Message.of(event)
            metrics.events.labels(message.type).inc()
            if message.type != "partial":
                self._remember(event, message)
            for subscription in self._watching(event.call):
                subscription.offer(message)

    def wants_partials(self, call: str) -> bool:
        return any("partial" in subscription.types for subscription in self._watching(call))

    @contextmanager
    def subscribe(
        self,
        call: str | None = None,
        types: frozenset[str] = DEFAULT_TYPES,
        since: int | None = None,
    ) -> Iterator[Subscription]:
        """Begin with what followed `since`, or else with the present state of live calls."""
        subscription = Subscription(types)
        if call is not None and since is not None:
            self._replay(subscription, call, since)
        else:
            for name, log in self._live.items():
                if call in (None, name):
                    present = sorted(log.present.values(), key=lambda m: m.seq or 0)
                    subscription.catch_up(present + log.summary)
        self._subscriptions[call].add(subscription)
        try:
            yield subscription
        finally:
            self._subscriptions[call].remove(subscription)
            if not self._subscriptions[call]:
                del self._subscriptions[call]

    async def close(self, patience_s: float) -> None:
        """Close every subscription, and give their readers time to finish."""
        remaining = [each for group in self._subscriptions.values() for each in group]
        for subscription in remaining:
            subscription.close()
        deadline = time.monotonic() + patience_s
        while any(each.backlog for each in remaining) and time.monotonic() < deadline:
            await asyncio.sleep(0.01)

    def _watching(self, call: str) -> Iterator[Subscription]:
        yield from self._subscriptions.get(None, ())
        yield from self._subscriptions.get(call, ())

    def _remember(self, event: Event, message: Message) -> None:
        if isinstance(event, CallStart):
            earlier = self._ended.pop(event.call, None)
            self._live[event.call] = _CallLog(earlier[1].seq if earlier else 0)
        self._live[event.call].add(event, message)
        if isinstance(event, CallEnd):
            self._ended[event.call] = time.monotonic(), self._live.pop(event.call)
            self._forget_old_calls()

    def _forget_old_calls(self) -> None:
        for call, (ended_at, _) in list(self._ended.items()):
            if len(self._ended) <= ENDED_CALLS and time.monotonic() - ended_at < ENDED_CALL_S:
                return
            del self._ended[call]

    def _replay(self, subscription: Subscription, call: str, since: int) -> None:
        self._forget_old_calls()
        log = self._ended[call][1] if call in self._ended else self._live.get(call, _CallLog(0))
        if since > log.seq or 0 < since < log.earlier_seq:
            # The number may be from a call that is forgotten, or that had this id before.
            subscription.put(_missed(call, None))
            since = 0 if since > log.seq else since
        if (forgotten := log.seq - len(log.recent) - since) > 0:
            subscription.miss(call, forgotten)
        subscription.catch_up(m for m in log.recent if (m.seq or 0) > since)
        subscription.catch_up(log.summary if call in self._live else ())
