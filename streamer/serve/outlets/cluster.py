"""Replicate every node's calls to every node, through the MQTT broker.

Each node's heartbeat lists its calls. A call whose node stops listing it, or whose node's last will
the broker sends, is lost. Whoever misses an event asks for it again, so the broker keeps nothing.
"""

import asyncio
import logging
import math
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import quote

import aiomqtt
import msgspec

from streamer.events import TYPES
from streamer.serve.outlets.broker import Broker
from streamer.serve.outlets.envelope import VERSION, Envelope, Header, HeldCall, pack
from streamer.serve.outlets.hub import ENDED_CALL_S, Hub
from streamer.serve.outlets.peers import LEASE_S, Peers
from streamer.serve.outlets.subscription import Subscription
from streamer.serve.settings import Settings
from streamer.storage.alerts import AlertKey, AlertStatus
from streamer.storage.deletion import Deletions

_HEARTBEAT_EVERY_S = 1.5
_LISTED_AFTER_END_S = 60.0
_BATCH_S = 0.1  # an envelope costs every node far more than an event in it does
_FLUSH_S = 3.0
_ALERTS_AT_ONCE = 50  # brokers limit a message's size
_WARN_EVERY_S = 60.0

log = logging.getLogger(__name__)


class Cluster:
    """This node's membership of the cluster that the settings name."""

    def __init__(self, hub: Hub, settings: Settings) -> None:
        self._hub, self._broker = hub, Broker(settings, quiet=True)
        self._peers = Peers(hub, fetch_ended=bool(settings.store))
        self._node = uuid.uuid4().hex[:16]
        self._root = f"erc-cluster/{quote(settings.cluster or '', safe='')}"
        self._deletions: dict[str, float] = {}
        self._announce_until: dict[str, float] = {}  # for each of those
        self._list_all_until = 0.0
        self._status_changed = asyncio.Event()
        self._acted_on: set[AlertKey] = set()  # here, and not yet announced
        self._leaving = False
        self._warned_at = -math.inf

    @asynccontextmanager
    async def joined(self) -> AsyncIterator[None]:
        self._hub.on_interests_changed = self._status_changed.set
        self._hub.alerts.on_action = self._note_action
        no_calls = msgspec.json.encode(Envelope(self._node, heartbeat=[]))
        will = aiomqtt.Will(f"{self._root}/all", no_calls)
        connected = asyncio.create_task(self._broker.keep_connected(self._session, will))
        expiring = asyncio.create_task(self._keep_expiring())
        try:
            yield
        finally:
            expiring.cancel()
            self._leaving = True
            await self._broker.disconnect(connected, _FLUSH_S)

    def announce_deletions(self, deletions: Deletions) -> None:
        """Have the other nodes forget these calls, for as long as one could still hold them."""
        if not deletions.items() <= self._deletions.items():
            self._status_changed.set()
        self._deletions |= deletions
        self._announce_until |= dict.fromkeys(deletions, time.monotonic() + ENDED_CALL_S)

    def _note_action(self, status: AlertStatus) -> None:
        self._acted_on.add(status.key)
        self._status_changed.set()

    async def _keep_expiring(self) -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_EVERY_S / 3)
            self._peers.expire()
            now = time.monotonic()
            for key in [key for key, until in self._announce_until.items() if until < now]:
                del self._announce_until[key], self._deletions[key]

    async def _session(self, client: aiomqtt.Client) -> None:
        await client.subscribe([(f"{self._root}/{to}", 0) for to in ("all", self._node)])
        outbox = Subscription(frozenset(TYPES) - {"partial"}, own_only=True)
        outbox.relay = True
        with self._hub.attach(outbox):
            # While it was away, this node and the others may each have missed actions.
            await self._send(client, "all", Envelope(self._node, wants_alerts=True))
            await self._send_alerts(client, "all", self._hub.alerts.statuses())
            async with asyncio.TaskGroup() as group:
                reading = group.create_task(self._read(client, outbox))
                announcing = group.create_task(self._announce_changes(client))
                await self._write(client, outbox)
                reading.cancel()
                announcing.cancel()
        await self._send(client, "all", Envelope(self._node, heartbeat=self._held(), interests=[]))

    async def _write(self, client: aiomqtt.Client, outbox: Subscription) -> None:
        due = 0.0
        while outbox.backlog or not self._leaving:
            events = []
            with suppress(TimeoutError):
                async with asyncio.timeout(min(0.2, due - time.monotonic())):
                    events = pack(await outbox.take(1000))
            envelope = Envelope(self._node)
            if time.monotonic() >= due and not outbox.backlog:  # it must not pass its events
                envelope, due = self._status(), time.monotonic() + _HEARTBEAT_EVERY_S
                envelope.heartbeat = self._held()
            if events or envelope.heartbeat is not None:
                envelope.events = events
                await self._send(client, "all", envelope)
                await asyncio.sleep(_BATCH_S)
            if outbox.closed and not outbox.backlog:
                break

    async def _announce_changes(self, client: aiomqtt.Client) -> None:
        """A new subscriber, a deletion or an action does not wait for the next heartbeat."""
        while True:
            await self._status_changed.wait()
            self._status_changed.clear()
            await self._send(client, "all", self._status())
            keys, self._acted_on = self._acted_on, set()
            await self._send_alerts(
                client, "all", [*filter(None, map(self._hub.alerts.find, keys))]
            )
            await asyncio.sleep(_BATCH_S)

    async def _read(self, client: aiomqtt.Client, outbox: Subscription) -> None:
        async for message in client.messages:
            try:
                envelope = msgspec.json.decode(bytes(message.payload), type=Envelope)
                if envelope.node == self._node or not envelope.node.isalnum():
                    continue
                if not self._peers.is_alive(envelope.node):
                    # It is new or was cut off, so it may have missed anything.
                    self._list_all_until = time.monotonic() + LEASE_S
                    self._status_changed.set()
                missing = self._peers.receive(envelope)
            except (msgspec.DecodeError, RecursionError):
                self._warn_of(bytes(message.payload))
                continue
            self._offer_summaries(envelope, outbox)
            if envelope.wants_alerts:
                await self._send_alerts(client, envelope.node, self._hub.alerts.statuses())
            if missing:
                await self._send(client, envelope.node, Envelope(self._node, resend=missing))
            for call, since in envelope.resend.items():
                await self._resend(client, envelope.node, call, since)

    def _warn_of(self, unreadable: bytes) -> None:
        if time.monotonic() - self._warned_at < _WARN_EVERY_S:
            return
        self._warned_at, cause = time.monotonic(), "a message is not from a node"
        with suppress(msgspec.DecodeError, RecursionError):
            if (version := msgspec.json.decode(unreadable, type=Header).v) != VERSION:
                cause = (
                    f"a node speaks version {version} of the cluster's protocol, and this one "
                    f"{VERSION}, so neither shows the other's calls"
                )
        log.warning("%s: %s", self._root, cause)

    def _offer_summaries(self, envelope: Envelope, outbox: Subscription) -> None:
        """A node that has just asked for summaries may not know the present ones."""
        new = self._peers.note_interests(envelope)
        if calls := {call for kind, call in new if kind == "summary"}:
            for held in self._hub.logs():
                if held.live and calls & {None, held.call} and (summary := held.summary()):
                    outbox.put(summary)

    async def _resend(self, client: aiomqtt.Client, node: str, call: str, since: int) -> None:
        if (held := self._hub.find(call)) and held.node is None:
            # The present state has `call_start`, even once it is too old for the replay.
            first_kept = held.seq - len(held.recent) + 1
            older = [m for m in held.present(False) if since < (m.seq or 0) < first_kept]
            events = pack(older + held.after(since))
            await self._send(client, node, Envelope(self._node, events, resent=True))

    async def _send_alerts(
        self, client: aiomqtt.Client, to: str, alerts: list[AlertStatus]
    ) -> None:
        for first in range(0, len(alerts), _ALERTS_AT_ONCE):
            some = alerts[first : first + _ALERTS_AT_ONCE]
            await self._send(client, to, Envelope(self._node, alerts=some))

    async def _send(self, client: aiomqtt.Client, to: str, envelope: Envelope) -> None:
        await client.publish(f"{self._root}/{to}", msgspec.json.encode(envelope))

    def _status(self) -> Envelope:
        return Envelope(self._node, interests=[*self._hub.interests()], deletions=self._deletions)

    def _held(self) -> list[HeldCall]:
        """This node's calls, for its heartbeat."""
        now = time.monotonic()
        listed_s = ENDED_CALL_S if now < self._list_all_until else _LISTED_AFTER_END_S
        return [
            HeldCall(held.call, held.run, held.seq, None if held.live else now - held.touched_at)
            for held in self._hub.logs()
            if held.live or now - held.touched_at < listed_s
        ]
