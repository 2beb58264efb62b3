"""A subscriber's bounded queue of events."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Iterable

from streamer.events import TYPES, Gap
from streamer.serve import metrics
from streamer.serve.outlets.call_log import Message
from streamer.storage.alerts import ALERT_ACTIONS, ALERT_STATUS

PROVISIONAL = {"partial", "summary", "hindsight"}  # no `seq`, and only for those who ask
_UNCOUNTED = {*PROVISIONAL, ALERT_STATUS, ALERT_ACTIONS, "heartbeat"}  # by a gap
DEFAULT_TYPES = frozenset(TYPES) - PROVISIONAL
QUEUE_SIZE = 10_000  # events a subscriber may be behind; past it, the oldest give way to a gap
_PARTIAL_BACKLOG = 16  # a reader further behind would only get partials that are stale

CallFilter = Callable[[str, int], bool]  # of a call's id and its run


def missed(call: str, events: int | None) -> Gap:
    """The gap for events that a subscriber will not get; None is an unknown number of them."""
    return Gap(call=call, seq=None, lost="events", events=events)


class Subscription:
    """Events that wait for one reader. A reader that falls behind gets a gap that counts them."""

    def __init__(self, types: frozenset[str], own_only: bool = False) -> None:
        self.types = types
        self.own_only = own_only  # no events of other nodes' calls
        self.relay = False  # it only passes events on, so nothing is computed for its sake
        self.closed = False
        self._queue: deque[Message] = deque()
        self._missed: Counter[str] = Counter()
        self._ready = asyncio.Event()

    @property
    def backlog(self) -> int:
        return len(self._queue) + len(self._missed)

    def offer(self, message: Message) -> None:
        """Queue a message, if it is of a type that the reader wants."""
        if message.type in self.types and (
            message.type != "partial" or self.backlog < _PARTIAL_BACKLOG
        ):
            self.put(message)

    def catch_up(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self.offer(message)

    def put(self, message: Message) -> None:
        if len(self._queue) >= QUEUE_SIZE:
            self._overflow(self._queue.popleft())
        self._queue.append(message)
        self._ready.set()

    def miss(self, call: str, events: int) -> None:
        """Count events that the reader will not get. Their gap comes before all that is queued."""
        # The empty id stands for all further calls, so that this count is bounded too.
        known = call in self._missed or len(self._missed) < QUEUE_SIZE
        self._missed[call if known else ""] += events

    def forget(self, matches: CallFilter) -> None:
        """Remove what was said in these calls from the queue."""
        self._queue = deque(self._without(matches, self._queue))

    def close(self) -> None:
        """Let the reader finish what is queued, and stop."""
        self.closed = True
        self._ready.set()

    async def take(self, most: int = 100) -> list[Message]:
        """Wait for messages; none means closed. It is safe to cancel."""
        while not self.backlog and not self.closed:
            self._ready.clear()
            await self._ready.wait()
        return self._pop(most)

    def _pop(self, most: int) -> list[Message]:
        gaps = [Message.of(missed(call, count)) for call, count in self._missed.items()]
        self._missed.clear()
        return gaps + [self._queue.popleft() for _ in range(min(most, len(self._queue)))]

    def _overflow(self, oldest: Message) -> None:
        """Deal with the message that a full queue has no room for."""
        if oldest.type not in _UNCOUNTED:
            self.miss(oldest.call, 1)
            metrics.lost_events.inc()

    def _without(self, matches: CallFilter, messages: Iterable[Message]) -> list[Message]:
        """A gap takes the place of each turn. The rest stays, as a reader waits for `call_end`."""
        kept = []
        for message in messages:
            if message.type not in ("turn", *_UNCOUNTED) or not matches(message.call, message.run):
                kept.append(message)
            elif message.type == "turn":
                kept.append(Message.of(missed(message.call, 1)))
        return kept
