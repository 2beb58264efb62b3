"""Fan events out to subscribers. Publishing never waits, and nobody loses events untold.

Everything here runs on the event loop.
"""

import asyncio
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from streamer.events import TYPES, CallEnd, CallStart, Event, Gap
from streamer.serve import metrics
from streamer.serve.outlets.call_log import CallLog, Message, Origin

PROVISIONAL = {"partial", "summary", "hindsight"}  # no `seq`, and only for those who ask
DEFAULT_TYPES = frozenset(TYPES) - PROVISIONAL
QUEUE_SIZE = 10_000  # events a subscriber may be behind; past it, the oldest give way to a gap
ENDED_CALLS, ENDED_CALL_S = 250, 300.0  # how many finished calls are kept, and for how long
_PARTIAL_BACKLOG = 16  # a reader further behind would only get partials that are stale


def _missed(call: str, events: int | None) -> Message:
    return Message.of(Gap(call=call, seq=None, lost="events", events=events))


class Subscription:
    def __init__(self, types: frozenset[str], own_only: bool = False) -> None:
        self.types, self.own_only = types, own_only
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


class Hub:
    def __init__(self) -> None:
        self._subscriptions: dict[str | None, set[Subscription]] = defaultdict(set)
        self._live: dict[str, CallLog] = {}
        self._ended: dict[str, tuple[float, CallLog]] = {}

    def publish(self, events: Iterable[Event], origin: Origin | None = None) -> None:
        """`origin` is given for another node's events."""
        for event in events:
            log = self._log_for(event, origin)
            message = Message.of(event, log.run)
            if message.seq and (missed := message.seq - log.seq - 1) > 0:
                log.recent.clear()
                self._tell(_missed(event.call, missed))
            if not origin:
                metrics.events.labels(message.type).inc()
            if message.type != "partial":
                log.add(event, message)
            if isinstance(event, CallEnd):
                self._retire(event.call)
            for subscription in self._watching(event.call):
                if not (origin and subscription.own_only):
                    subscription.offer(message)

    def find(self, call: str) -> CallLog | None:
        return self._ended[call][1] if call in self._ended else self._live.get(call)

    def logs(self, node: str | None = None) -> list[tuple[str, CallLog]]:
        """One node's calls, live or lately ended."""
        ended = ((call, log) for call, (_, log) in self._ended.items())
        return [(call, log) for call, log in (*self._live.items(), *ended) if log.node == node]

    def lose(self, call: str) -> None:
        """The node that held this live call is gone."""
        self._live[call].lost = True
        self._retire(call)
        self._tell(Message.of(Gap(call=call, seq=None, lost="call")))

    def revive(self, call: str, origin: Origin) -> None:
        """A call that was lost goes on."""
        if (log := self.find(call)) and log.lost:
            log.live, log.lost, log.node = True, False, origin.node
            self._live[call] = self._ended.pop(call)[1]

    def wants(self, kind: str, call: str) -> bool:
        return any(kind in subscription.types for subscription in self._watching(call))

    @contextmanager
    def subscribe(
        self,
        call: str | None = None,
        types: frozenset[str] = DEFAULT_TYPES,
        since: int | None = None,
        own_only: bool = False,
    ) -> Iterator[Subscription]:
        """Begin with what followed `since`, or else with the present state of live calls."""
        subscription = Subscription(types, own_only)
        if call is not None and since is not None:
            self._replay(subscription, call, since)
        else:
            for name, log in self._live.items():
                if call in (None, name) and not (own_only and log.node):
                    subscription.catch_up(log.present())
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

    def _tell(self, gap: Message) -> None:
        for subscription in self._watching(gap.call):
            if not subscription.own_only:
                subscription.put(gap)

    def _log_for(self, event: Event, origin: Origin | None) -> CallLog:
        log = self.find(event.call)
        if log and (origin.run == log.run if origin else not isinstance(event, CallStart)):
            self.revive(event.call, origin or Origin(None, log.run))
            return log
        self._ended.pop(event.call, None)
        origin = origin or Origin(None, max(time.time_ns(), log.run + 1 if log else 0))
        log = self._live[event.call] = CallLog(origin, log.seq if log else 0)
        return log

    def _retire(self, call: str) -> None:
        self._live[call].live = False
        self._ended[call] = time.monotonic(), self._live.pop(call)
        self._forget_old_calls()

    def _forget_old_calls(self) -> None:
        for call, (ended_at, log) in list(self._ended.items()):
            recent = time.monotonic() - ended_at < ENDED_CALL_S
            if recent and len(self._ended) <= ENDED_CALLS:
                return
            if not (recent and log.lost):  # its sender may be about to come back
                del self._ended[call]

    def _replay(self, subscription: Subscription, call: str, since: int) -> None:
        self._forget_old_calls()
        log = self.find(call) or CallLog(Origin(None, 0))
        if since > log.seq or 0 < since < log.earlier_seq:
            # The number may be from a call that is forgotten, or that had this id before.
            subscription.put(_missed(call, None))
            since = 0 if since > log.seq else since
        if (forgotten := log.seq - len(log.recent) - since) > 0:
            subscription.miss(call, forgotten)
        subscription.catch_up(log.after(since))
        if log.lost:
            subscription.put(Message.of(Gap(call=call, seq=None, lost="call")))
