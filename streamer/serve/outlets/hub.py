"""The publish-subscribe hub. Publishing never waits, and a subscriber is told of what it misses.

Everything here runs on the event loop.
"""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from streamer.events import Alert, CallEnd, CallStart, Event, Gap
from streamer.serve import metrics
from streamer.serve.outlets.alert_feed import AlertFeed
from streamer.serve.outlets.call_log import CallLog, Message, Origin, run_of, start_time
from streamer.serve.outlets.subscription import DEFAULT_TYPES, CallFilter, Subscription, missed

ENDED_CALLS, ENDED_CALL_S = 250, 300.0  # how many finished calls are kept, and for how long
_RECAP_ENDED_S = 60.0  # how long a finished call is in the recap of all calls
_EXPIRE_EVERY_S = 1.0
_ON_DEMAND = frozenset({"summary", "hindsight"})  # what another node's subscriber can ask for
_RUN_STEP_NS = 1_000_000  # between two runs of one id, so that they differ in seconds too

Interest = tuple[str, str | None]  # an event type, and a call; None is every call
Attached = TypeVar("Attached", bound=Subscription)


class Hub:
    """The subscribers of one process, and a log of each live or lately ended call."""

    def __init__(self, dates: Mapping[str, float] | None = None) -> None:
        """`dates` has the Unix time at which a recorded call began, by its id."""
        self._dates = dates or {}
        self.retention_s = math.inf  # no event of a call that began longer ago is replayed
        self.remote_interests: frozenset[Interest] = frozenset()  # of other nodes' subscribers
        self.on_interests_changed: Callable[[], None] = lambda: None
        self.alerts = AlertFeed(self._offer)
        self._subscriptions: dict[str | None, set[Subscription]] = defaultdict(set)
        self._live: dict[str, CallLog] = {}
        self._ended: dict[str, tuple[float, CallLog]] = {}

    def publish(self, events: Iterable[Event], origin: Origin | None = None) -> None:
        """`origin` is given for another node's events."""
        for event in events:
            log = self._log_for(event, origin)
            message = Message.of(event, log.run)
            if message.seq and (count := message.seq - log.seq - 1) > 0:
                log.add_gap(gap := missed(event.call, count))
                self._send_gap(Message.of(gap))
            if not origin:
                metrics.events.labels(message.type).inc()
            if isinstance(event, Alert):
                self.alerts.add(event, log)
            log.add(event, message)
            if isinstance(event, CallEnd):
                self._retire(event.call)
            for subscription in self._watching(event.call):
                if not (origin and subscription.own_only):
                    subscription.offer(message)

    def find(self, call: str) -> CallLog | None:
        return self._ended[call][1] if call in self._ended else self._live.get(call)

    def logs(self, node: str | None = None) -> list[CallLog]:
        """One node's calls, live or lately ended."""
        return [log for log in self._all_logs() if log.node == node]

    def recap(self, call: str | None, turns: int, types: frozenset[str]) -> list[Message]:
        """What one who had been watching would know of a call, or of the live and latest ones."""
        if call is None:
            earliest = time.monotonic() - _RECAP_ENDED_S
            logs = [
                *self._live.values(),
                *(log for at, log in self._ended.values() if at > earliest),
            ]
        else:
            logs = [log] if (log := self.find(call)) else []
        messages = []
        for log in logs:
            messages += [m for m in log.recap(turns, "summary" in types) if m.type in types]
            messages += [_lost(log)] if log.lost else []
        return messages

    def lose(self, call: str) -> None:
        """The node that held this live call is gone."""
        log = self._live[call]
        log.lost, log.lost_at = True, time.time()
        self._retire(call)
        self._send_gap(_lost(log))

    def revive(self, call: str, origin: Origin) -> None:
        """A call that was lost goes on."""
        if (log := self.find(call)) and log.lost:
            log.live, log.lost, log.node = True, False, origin.node
            self._live[call] = self._ended.pop(call)[1]

    def wants(self, kind: str, call: str) -> bool:
        """Whether anyone asks for this call's events of this type, here or on another node."""
        return not self.remote_interests.isdisjoint([(kind, None), (kind, call)]) or any(
            kind in each.types and not each.relay for each in self._watching(call)
        )

    def interests(self) -> set[Interest]:
        """What this node's subscribers ask for that other nodes compute only on demand."""
        return {
            (kind, call)
            for call, group in self._subscriptions.items()
            for subscription in group
            if not subscription.relay
            for kind in subscription.types & _ON_DEMAND
        }

    def subscriptions(self) -> list[Subscription]:
        return [each for group in self._subscriptions.values() for each in group]

    def subscribe(
        self,
        call: str | None = None,
        types: frozenset[str] = DEFAULT_TYPES,
        since: int | None = None,
        own_only: bool = False,
    ) -> AbstractContextManager[Subscription]:
        """Begin with what followed `since`, or else with the present state of live calls."""
        return self.attach(Subscription(types, own_only), call, since)

    @contextmanager
    def attach(
        self,
        subscription: Attached,
        call: str | None = None,
        since: int | None = None,
        started: float | None = None,
        *,
        present: bool = True,
    ) -> Iterator[Attached]:
        """As `subscribe`, with a subscription of the caller's making.

        `started` is when the call that `since` counts in began. Without `present`, a subscription
        with no `since` begins with the next event.
        """
        self.expire()
        if call is not None and since is not None:
            self._replay(subscription, call, since, started)
        elif present:
            for name, log in self._live.items():
                if call in (None, name) and not (subscription.own_only and log.node):
                    subscription.catch_up(log.present("summary" in subscription.types))
        self._subscriptions[call].add(subscription)
        self._note_change(subscription)
        try:
            yield subscription
        finally:
            self._subscriptions[call].remove(subscription)
            if not self._subscriptions[call]:
                del self._subscriptions[call]
            self._note_change(subscription)

    def forget(self, matches: CallFilter) -> set[str]:
        """Remove these calls from memory, queues included. Give the ids of those still live.

        A live call loses only its replay, since its subscribers go on following it.
        """
        live = {(log.call, log.run) for log in self._erase(matches)}
        for subscription in self.subscriptions():
            subscription.forget(lambda call, run: (call, run) not in live and matches(call, run))
        return {call for call, _ in live}

    def expire(self) -> None:
        """Forget the calls that ended long ago, and those past the retention period."""
        self._forget_ended_calls()
        self.alerts.expire()
        if self.retention_s < math.inf:
            cutoff = time.time() - self.retention_s
            self._erase(lambda _, run: start_time(run) < cutoff)

    async def keep_expiring(self) -> None:
        """Run until cancelled, so that an idle server forgets its last calls too."""
        while True:
            await asyncio.sleep(_EXPIRE_EVERY_S)
            self.expire()

    async def close(self, timeout_s: float) -> None:
        """Close every subscription, and give their readers time to finish."""
        remaining = self.subscriptions()
        for subscription in remaining:
            subscription.close()
        deadline = time.monotonic() + timeout_s
        while any(each.backlog for each in remaining) and time.monotonic() < deadline:
            await asyncio.sleep(0.01)

    def _all_logs(self) -> list[CallLog]:
        return [*self._live.values(), *(log for _, log in self._ended.values())]

    def _watching(self, call: str) -> Iterator[Subscription]:
        yield from self._subscriptions.get(None, ())
        yield from self._subscriptions.get(call, ())

    def _offer(self, message: Message) -> None:
        for subscription in self._watching(message.call):
            subscription.offer(message)

    def _note_change(self, subscription: Subscription) -> None:
        if subscription.types & _ON_DEMAND:
            self.on_interests_changed()

    def _send_gap(self, gap: Message) -> None:
        """A gap about another node's call passes every filter of types."""
        for subscription in self._watching(gap.call):
            if not subscription.own_only:
                subscription.put(gap)

    def _log_for(self, event: Event, origin: Origin | None) -> CallLog:
        log = self.find(event.call)
        if log and (origin.run == log.run if origin else not isinstance(event, CallStart)):
            self.revive(event.call, origin or Origin(None, log.run))
            return log
        self._ended.pop(event.call, None)
        if not origin and event.call in self._dates:
            origin = Origin(None, run_of(self._dates[event.call]))
        origin = origin or Origin(None, max(time.time_ns(), log.run + _RUN_STEP_NS if log else 0))
        log = self._live[event.call] = CallLog(event.call, origin, log.seq if log else 0)
        return log

    def _retire(self, call: str) -> None:
        self._live[call].live = False
        self._ended[call] = time.monotonic(), self._live.pop(call)
        self._forget_ended_calls()

    def _erase(self, matches: CallFilter) -> list[CallLog]:
        """Give the logs that had to stay, emptied, because their calls are live."""
        self.alerts.forget(matches)
        found = [log for log in self._all_logs() if matches(log.call, log.run)]
        for log in found:
            log.erase()
            self._ended.pop(log.call, None)
        return [log for log in found if log.live]

    def _forget_ended_calls(self) -> None:
        for call, (ended_at, log) in list(self._ended.items()):
            recent = time.monotonic() - ended_at < ENDED_CALL_S
            if recent and len(self._ended) <= ENDED_CALLS:
                return
            if not (recent and log.lost):  # its sender may be about to come back
                del self._ended[call]

    def _replay(
        self, subscription: Subscription, call: str, since: int, started: float | None
    ) -> None:
        log = self.find(call) or CallLog(call, Origin(None, 0))
        if started is not None and started != start_time(log.run):
            subscription.put(Message.of(missed(call, None)))
            since = 0
        elif since > log.seq or (started is None and 0 < since < log.earlier_seq):
            # The number may be from a call that is forgotten, or that had this id before.
            subscription.put(Message.of(missed(call, None)))
            since = 0 if since > log.seq else since
        if (forgotten := log.seq - len(log.recent) - since) > 0:
            subscription.miss(call, forgotten)
        subscription.catch_up(log.after(since, "summary" in subscription.types))
        if log.lost:
            subscription.put(_lost(log))


def _lost(log: CallLog) -> Message:
    return Message.of(Gap(call=log.call, seq=None, lost="call"), log.run)._replace(at=log.lost_at)
