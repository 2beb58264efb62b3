"""Carry out a protocol's actions on the engine."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from aiohttp import web

from streamer.audio.encodings import ENCODINGS
from streamer.audio.endpointer import Lost
from streamer.errors import InputError, StreamerError
from streamer.serve.admission import Admission
from streamer.serve.engine.sessions import INBOX_S, End, LiveCall
from streamer.serve.ingest.actions import FAR, NEAR, Action, Open, Platform, Reply
from streamer.serve.ingest.legs import Legs
from streamer.speakers.assignment import ROLES, Roles, parse_roles


class Exchange:
    """Opens the platforms' calls, and pairs their legs."""

    def __init__(self, admission: Admission) -> None:
        self.admission = admission
        self._legs: dict[str | None, Legs] = {}
        self._pairing = asyncio.Lock()

    async def open(self, opening: Open, inbox_s: float = INBOX_S) -> LiveCall:
        sides = (NEAR, FAR) if opening.leg else opening.sides
        speakers = None if sides else self.admission.settings.speakers
        roles = self._roles(opening, sides)
        try:
            call = await self.admission.call(
                opening.call, opening.rate, len(sides) or 1, roles, opening.attributes, speakers
            )
        except web.HTTPException as refusal:
            raise InputError(refusal.text) from None
        return self.admission.engine.open(call, ENCODINGS[opening.encoding], inbox_s)

    async def pair(self, opening: Open) -> Legs:
        async with self._pairing:
            self._legs = {k: v for k, v in self._legs.items() if not v.live.finished.is_set()}
            if opening.call not in self._legs:
                self._legs[opening.call] = Legs(await self.open(opening), opening)
            legs = self._legs[opening.call]
        await legs.join(opening)
        return legs

    def _roles(self, opening: Open, sides: tuple[int, ...]) -> Roles:
        own = str(opening.attributes.get("roles") or "")
        if not sides:  # who speaks first cannot be known for all calls
            return parse_roles(own)
        roles = parse_roles(own or self.admission.settings.roles or ROLES)
        if any(roles) and len(roles) != len(ROLES):
            raise InputError("a phone call takes two roles, such as agent,customer; or none")
        return [roles[side % len(roles)] for side in sides]


class Connection:
    """One platform's connection. `over` is set when its call has ended, for whatever reason."""

    def __init__(
        self,
        exchange: Exchange,
        platform: Platform,
        send: Callable[[str], Awaitable[None]] | None = None,
        inbox_s: float = INBOX_S,
    ) -> None:
        self._exchange, self._platform, self._send, self._inbox_s = (
            exchange,
            platform,
            send,
            inbox_s,
        )
        self.error: str | None = None
        self.over = asyncio.Event()
        self._live: LiveCall | None = None
        self._leg: tuple[Legs, int] | None = None

    async def take(self, message: bytes | str) -> bool:
        """Whether more messages are wanted."""
        return await self._act(self._platform.receive(message))

    def stop(self, error: str | None) -> None:
        if not self.over.is_set():
            self.error = error
            self.over.set()

    async def finish(self) -> bool:
        """End the call with what is still held. Say whether the platform was asked to close."""
        actions = self._platform.finish(self.error)
        try:
            await self._act(actions)
        except (StreamerError, ConnectionError):
            return False
        finally:
            live, leg, self._live, self._leg = self._live, self._leg, None, None
            if leg:
                await leg[0].leave(leg[1], self.error)
            elif live:
                live.end(self.error)
        return any(isinstance(action, Reply) for action in actions)

    async def _act(self, actions: Sequence[Action]) -> bool:
        for action in actions:
            if isinstance(action, bytes):
                if self._leg:
                    await self._leg[0].feed(self._leg[1], action)
                elif self._live:
                    await self._live.feed(action)
            elif isinstance(action, Lost) and self._live:
                await self._live.skip(action.seconds)
            elif isinstance(action, Reply) and self._send:
                await self._send(action.text)
            elif isinstance(action, Open):
                await self._open(action)
            elif isinstance(action, End):
                self.stop(action.error)
                return False
        return True

    async def _open(self, opening: Open) -> None:
        if opening.leg:
            self._leg = await self._exchange.pair(opening), opening.sides[0]
        live = self._leg[0].live if self._leg else await self._exchange.open(opening, self._inbox_s)
        self._live = live
        self._watching = asyncio.create_task(live.finished.wait())
        self._watching.add_done_callback(lambda _: self.stop(live.error))
