"""A subscription for a destination that acknowledges delivery: the broker or the history file."""

import asyncio
from collections.abc import Iterable

from streamer.events import Event
from streamer.serve.outlets import subscription
from streamer.serve.outlets.call_log import Message
from streamer.serve.outlets.hub import Hub
from streamer.serve.outlets.subscription import PROVISIONAL, CallFilter, Subscription


class Outbox(Subscription):
    """Messages stay here until they are acknowledged, and a publisher may wait for room.

    `timeout_s` is how long a publisher waits with nothing acknowledged; None is for ever.
    """

    def __init__(
        self, types: frozenset[str], own_only: bool = False, timeout_s: float | None = None
    ) -> None:
        super().__init__(types, own_only)
        self.dropped = 0  # events that gave way to a gap
        self.in_flight: list[Message] = []
        self._timeout_s = timeout_s
        self._stalled = False
        self._error: Exception | None = None
        self._changed = asyncio.Event()

    @property
    def backlog(self) -> int:
        return super().backlog + len(self.in_flight)

    async def next_batch(self, most: int = 100) -> list[Message]:
        """What has not been acknowledged, or else new messages; none means closed."""
        if not self.in_flight:
            self.in_flight = await self.take(most)
        return [*self.in_flight]

    def acknowledge(self, message: Message | None = None) -> None:
        """One message of the batch was delivered; by default, all of them."""
        if message is None:
            self.in_flight = []
        elif message in self.in_flight:  # unless its call was deleted meanwhile
            self.in_flight.remove(message)
        self._stalled, self._error = False, None
        self._changed.set()

    def fail(self, error: Exception) -> None:
        """Waiting will not help: a publisher that waits gets this error."""
        self._error = error
        self._changed.set()

    def forget(self, matches: CallFilter) -> None:
        super().forget(matches)
        self.in_flight = self._without(matches, self.in_flight)
        self._changed.set()

    async def drain(self, down_to: int = 0) -> None:
        """Wait until the backlog is this small, or the destination has stalled."""
        while self.backlog > down_to and not self._stalled:
            if self._error:
                raise self._error
            self._changed.clear()
            try:
                await asyncio.wait_for(self._changed.wait(), self._timeout_s)
            except TimeoutError:
                self._stalled = True

    def _overflow(self, oldest: Message) -> None:
        super()._overflow(oldest)
        self.dropped += oldest.type not in PROVISIONAL


async def publish_with_backpressure(hub: Hub, events: Iterable[Event]) -> None:
    """Publish for a source that can wait, so that no outbox overflows."""
    outboxes = _outboxes(hub)
    for event in events:
        for outbox in outboxes:
            await outbox.drain(subscription.QUEUE_SIZE // 2)
        hub.publish([event])


async def flush(hub: Hub) -> None:
    """Wait until all that was published has been delivered, wherever it can be."""
    for outbox in _outboxes(hub):
        await outbox.drain()


def _outboxes(hub: Hub) -> list[Outbox]:
    return [each for each in hub.subscriptions() if isinstance(each, Outbox)]
