"""The queue in front of the history file. When it is full, it drops turns and keeps calls."""

import logging
from collections import deque
from collections.abc import Iterable

from streamer.serve import metrics
from streamer.serve.outlets.call_log import Message
from streamer.serve.outlets.outbox import Outbox
from streamer.serve.outlets.subscription import DEFAULT_TYPES, CallFilter
from streamer.storage.alerts import ALERT_ACTIONS

RESERVE_BYTES = 128 << 20  # about 100,000 calls of two speakers
_OVERHEAD_BYTES = 200  # what Python adds to a message's text
_ESSENTIAL = {"call_start", "error", "call_end", ALERT_ACTIONS}

log = logging.getLogger(__name__)


class StoreOutbox(Outbox):
    """What a call's record needs moves from the full queue to a reserve, in order.

    Of the rest, only the number of each call's last dropped event is kept: the history file
    stores a `gap` wherever numbers are missing.
    """

    def __init__(self) -> None:
        super().__init__(DEFAULT_TYPES | {"hindsight", ALERT_ACTIONS})
        self.lost_calls = 0  # whose end found even the reserve full
        self._reserve: deque[Message] = deque()
        self._reserve_bytes = 0
        self._last_dropped: dict[tuple[str, int], Message] = {}  # with no text

    @property
    def backlog(self) -> int:
        return super().backlog + len(self._reserve) + len(self._last_dropped)

    def put(self, message: Message) -> None:
        if message.run:  # the history file counts missed events for itself
            super().put(message)

    def forget(self, matches: CallFilter) -> None:
        self._reserve = deque(self._without(matches, self._reserve))
        self._reserve_bytes = sum(map(_size, self._reserve))
        self._last_dropped = {k: m for k, m in self._last_dropped.items() if not matches(*k)}
        super().forget(matches)

    def _pop(self, most: int) -> list[Message]:
        if self._reserve:
            oldest = [self._reserve.popleft() for _ in range(min(most, len(self._reserve)))]
            self._reserve_bytes -= sum(map(_size, oldest))
            return oldest
        dropped, self._last_dropped = [*self._last_dropped.values()], {}
        return dropped + super()._pop(most)

    def _overflow(self, oldest: Message) -> None:
        key = oldest.call, oldest.run
        if self._reserve_bytes < _allowance(oldest):
            self._reserve.append(oldest)
            self._reserve_bytes += _size(oldest)
            if oldest.seq:
                self._last_dropped.pop(key, None)
            return
        if not self.dropped:
            log.warning("the history file is far behind: turns are dropped, and calls are kept")
        self.dropped += 1
        metrics.lost_events.inc()
        metrics.store_lost_events.inc()
        if oldest.type == "call_end":
            if not self.lost_calls:
                log.error("too many calls wait for the history file: further ones are lost")
            self.lost_calls += 1
            metrics.store_lost_calls.inc()
        if oldest.seq and self._reserve_bytes < RESERVE_BYTES:
            self._last_dropped[key] = oldest._replace(text="")

    def _without(self, matches: CallFilter, messages: Iterable[Message]) -> list[Message]:
        return [message for message in messages if not matches(message.call, message.run)]


def _allowance(message: Message) -> int:
    """How full the reserve may be, in bytes, for this message still to get in."""
    if message.type in _ESSENTIAL or (message.type == "gap" and message.seq is None):
        return RESERVE_BYTES
    # These explain a call's record, but it can have any number of them.
    return RESERVE_BYTES // 8 if message.type in ("alert", "notice") else 0


def _size(message: Message) -> int:
    return len(message.text) + _OVERHEAD_BYTES
