"""Show every node's calls on every node, through the MQTT broker.

Nodes know nothing of each other but the calls that they list. A call whose node stops listing it,
or whose last will the broker sends, is lost. Whoever misses an event asks for it again, so the
broker need keep nothing.
"""

import asyncio
import logging
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import quote

import aiomqtt
import msgspec

from streamer.events import TYPES, from_json
from streamer.serve.outlets.broker import Broker
from streamer.serve.outlets.call_log import CallLog, Message, Origin
from streamer.serve.outlets.hub import Hub, Subscription
from streamer.serve.settings import Settings

_ROLL_EVERY_S, _LEASE_S = 1.5, 7.0
_LISTED_AFTER_END_S = 60.0
_GATHER_S = 0.1  # a message costs every node far more than an event in it does
_FLUSH_S = 3.0

log = logging.getLogger(__name__)


class _Entry(msgspec.Struct, array_like=True):
    call: str
    run: int
    seq: int
    ended_ago_s: float | None


class _Envelope(msgspec.Struct, omit_defaults=True):
    node: str
    events: list[tuple[int, str]] = []  # each with its call's run
    again: bool = False  # they were asked for: whatever is missing before them is gone
    wanted: dict[str, int] = {}  # calls to send again, after these seqs
    roll: list[_Entry] | None = None


class _Link:
    def __init__(self, hub: Hub, name: str) -> None:
        self._hub, self._began = hub, time.monotonic()
        self.node, self._root = uuid.uuid4().hex[:16], f"erc-cluster/{quote(name, safe='')}"
        self._heard_at: dict[str, float] = {}
        self._asked_at: dict[str, float] = {}
        self._finished: dict[tuple[str, int], float] = {}  # the hub may forget them sooner
        self.leaving = asyncio.Event()

    def will(self) -> aiomqtt.Will:
        return aiomqtt.Will(f"{self._root}/all", msgspec.json.encode(_Envelope(self.node, roll=[])))

    async def converse(self, client: aiomqtt.Client) -> None:
        await client.subscribe([(f"{self._root}/{to}", 0) for to in ("all", self.node)])
        types = frozenset(TYPES) - {"partial"}
        with self._hub.subscribe(types=types, own_only=True) as outbox:
            async with asyncio.TaskGroup() as group:
                reading = group.create_task(self._read(client))
                await self._write(client, outbox)
                reading.cancel()

    async def expire(self) -> None:
        while True:
            await asyncio.sleep(_ROLL_EVERY_S / 3)
            now = time.monotonic()
            for node in [n for n, at in self._heard_at.items() if now - at > _LEASE_S]:
                del self._heard_at[node]
                self._check_roll(node, [])
            self._asked_at = {k: at for k, at in self._asked_at.items() if now - at < 1}
            while (
                self._finished
                and now - next(iter(self._finished.values())) > 2 * _LISTED_AFTER_END_S
            ):
                del self._finished[next(iter(self._finished))]

    async def _write(self, client: aiomqtt.Client, outbox: Subscription) -> None:
        due = 0.0
        while outbox.backlog or not self.leaving.is_set():
            parcel = _Envelope(self.node)
            with suppress(TimeoutError):
                async with asyncio.timeout(min(0.2, due - time.monotonic())):
                    parcel.events = _pack(await outbox.take(1000))
            if time.monotonic() >= due and not outbox.backlog:  # a roll must not pass its events
                parcel.roll, due = self._roll(), time.monotonic() + _ROLL_EVERY_S
            if parcel.events or parcel.roll is not None:
                await self._send(client, "all", parcel)
                await asyncio.sleep(_GATHER_S)
            if outbox.closed and not outbox.backlog:
                break
        await self._send(client, "all", _Envelope(self.node, roll=self._roll()))

    async def _read(self, client: aiomqtt.Client) -> None:
        async for message in client.messages:
            try:
                parcel = msgspec.json.decode(bytes(message.payload), type=_Envelope)
                if parcel.node == self.node or not parcel.node.isalnum():
                    continue
                wanted = self._take(parcel)
            except (msgspec.DecodeError, RecursionError):
                log.warning("a message on %s is not from a node of this release", self._root)
                continue
            if wanted:
                await self._send(client, parcel.node, _Envelope(self.node, wanted=wanted))
            for call, since in parcel.wanted.items():
                if (kept := self._hub.find(call)) and kept.node is None:
                    again = _Envelope(self.node, _pack(kept.after(since)), again=True)
                    await self._send(client, parcel.node, again)

    async def _send(self, client: aiomqtt.Client, to: str, parcel: _Envelope) -> None:
        await client.publish(f"{self._root}/{to}", msgspec.json.encode(parcel))

    def _roll(self) -> list[_Entry]:
        now = time.monotonic()
        return [
            _Entry(call, kept.run, kept.seq, None if kept.live else now - kept.touched_at)
            for call, kept in self._hub.logs()
            if kept.live or now - kept.touched_at < _LISTED_AFTER_END_S
        ]

    def _take(self, parcel: _Envelope) -> dict[str, int]:
        """Pass on what is new. Give the calls to ask for again."""
        now = self._heard_at[parcel.node] = time.monotonic()
        wanted = {}
        for run, text in parcel.events:
            event, origin = from_json(text), Origin(parcel.node, run)
            seq, have = getattr(event, "seq", None), self._have(event.call, origin)
            if have is None or (have == 0 if seq is None else seq <= have):
                continue
            if seq is not None and seq > have + 1 and not parcel.again:
                wanted[event.call] = have
                continue
            self._hub.publish([event], origin)
            if event.type == "call_end":
                self._finished[event.call, run] = now
        if parcel.roll is not None:
            wanted |= self._check_roll(parcel.node, parcel.roll)
        wanted = {call: seq for call, seq in wanted.items() if call not in self._asked_at}
        self._asked_at |= dict.fromkeys(wanted, now)
        return wanted

    def _check_roll(self, node: str, roll: list[_Entry]) -> dict[str, int]:
        listed, wanted = {(entry.call, entry.run) for entry in roll}, {}
        for call, kept in self._hub.logs(node):
            if kept.live and (call, kept.run) not in listed:
                self._hub.lose(call)
        for entry in roll:
            have = self._have(entry.call, origin := Origin(node, entry.run))
            if have is None or (entry.ended_ago_s or 0) > time.monotonic() - self._began:
                continue
            if have < entry.seq:
                wanted[entry.call] = have
            elif entry.ended_ago_s is None:
                self._hub.revive(entry.call, origin)
        return wanted

    def _have(self, call: str, origin: Origin) -> int | None:
        """The last seq seen of this run; None if it is over, or another holds the call's id."""
        kept: CallLog | None = self._hub.find(call)
        if (call, origin.run) in self._finished:
            return None
        if kept is None:
            return 0
        if kept.run != origin.run:
            return None if kept.live or kept.run > origin.run else 0
        return kept.seq if kept.lost or kept.node == origin.node else None


def _pack(messages: list[Message]) -> list[tuple[int, str]]:
    return [(message.run, message.text) for message in messages if message.run]


@asynccontextmanager
async def clustering(hub: Hub, settings: Settings) -> AsyncIterator[None]:
    link, broker = _Link(hub, settings.cluster or ""), Broker(settings, quiet=True)
    talking = asyncio.create_task(broker.keep_connected(link.converse, link.will()))
    expiring = asyncio.create_task(link.expire())
    try:
        yield
    finally:
        expiring.cancel()
        link.leaving.set()
        await broker.hang_up(talking, _FLUSH_S)
