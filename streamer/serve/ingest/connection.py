"""The one life cycle of every connection that brings a call in, whatever its protocol."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Sequence
from contextlib import suppress

from aiohttp import web

from streamer.audio.vad_events import Lost
from streamer.errors import StreamerError
from streamer.serve.engine.scheduler import FAULT, SHUTDOWN
from streamer.serve.engine.sessions import INBOX_S, End, LiveCall, LiveChat, Say
from streamer.serve.ingest.actions import Action, Belong, IngestProtocol, Open, Reply
from streamer.serve.ingest.legs import Legs
from streamer.serve.ingest.phone_calls import PhoneCalls
from streamer.serve.ingest.transports import Transport
from streamer.serve.outlets.subscription import Subscription
from streamer.serve.sockets import CLOSE_TIMEOUT_S, forward

_PATIENCE = 15  # times the idle limit, for a chat or a paused call: people take long to type

log = logging.getLogger(__name__)


class Connection:
    """Reads messages, carries out its protocol's actions on the engine, and ends the call."""

    def __init__(
        self,
        transport: Transport,
        protocol: IngestProtocol,
        phone_calls: PhoneCalls,
        idle_s: float,
        inbox_s: float = INBOX_S,
    ) -> None:
        self.error: str | None = None
        self.flushed = asyncio.Event()  # all that it received is with the engine
        self._transport, self._protocol, self._phone_calls = transport, protocol, phone_calls
        self._idle_s, self._inbox_s = idle_s, inbox_s
        self._live: LiveCall | LiveChat | None = None
        self._leg: tuple[Legs, int] | None = None
        self._leg_of: str | None = None
        self._stopped = asyncio.Event()
        self._tasks: list[asyncio.Task[object]] = []
        self._received_at, self._paused = time.monotonic(), False

    def attach(self, live: LiveCall | LiveChat) -> None:
        """Feed this call, and stop if it ends for any other reason."""
        self._live = live
        self._tasks.append(finished := asyncio.create_task(live.finished.wait()))
        finished.add_done_callback(lambda _: self.stop(live.error))

    def stop(self, error: str | None) -> None:
        """The first cause counts."""
        if not self._stopped.is_set():
            self.error = error
            self._stopped.set()

    async def run(self, replies: Subscription | None = None) -> None:
        """Return when it has closed. `replies` are the events to send back, up to the last."""
        live, sending = self._live, None
        try:
            await self._transport.accept()
            if replies:
                sending = asyncio.create_task(forward(replies, self._transport.send))
            self._tasks += map(asyncio.create_task, (self._read(), self._watch_idle()))
            await self._stopped.wait()
        finally:
            awaits_close = await self._flush()
        # Reading on answers pings, and gets the peer's answer if it was asked to close.
        reading = asyncio.create_task(self._read() if awaits_close else self._discard())
        try:
            if live and replies:
                await live.finished.wait()
                self.error = live.error
                replies.close()
            async with asyncio.timeout(CLOSE_TIMEOUT_S):
                if last := sending or (awaits_close and reading):
                    await last
                await _cancel([reading])
                await self._transport.close(self.error)
        except (TimeoutError, ConnectionError):
            self._transport.abort()
        finally:
            await _cancel([reading])

    async def _read(self) -> None:
        try:
            await self._transport.read(self._take)
            self.stop(None)
        except StreamerError as error:
            self.stop(str(error))
        except web.HTTPException as refusal:  # from admission, though the handshake is over
            self.stop(refusal.text)
        except ConnectionError:
            self.stop("the connection failed")
        except Exception:
            log.exception("a connection failed")
            self.stop(FAULT)

    async def _discard(self) -> None:
        with suppress(StreamerError, ConnectionError):
            await self._transport.read(lambda _: None)

    def _take(self, message: bytes | str) -> Awaitable[bool] | None:
        """No coroutine of its own: this runs up to a hundred times a second for each call."""
        if actions := self._protocol.receive(message):
            return self._act(actions)
        self._received_at = time.monotonic()
        return None

    async def _act(self, actions: Sequence[Action]) -> bool:
        self._received_at = math.inf  # time that we hold the sender up is not idle
        for action in actions:
            live = self._live
            if isinstance(action, bytes):
                if self._leg:
                    await self._leg[0].feed(self._leg[1], action)
                elif isinstance(live, LiveCall):
                    await live.feed(action)
            elif isinstance(action, Lost | str) and isinstance(live, LiveCall):
                self._paused = action == "pause" or (self._paused and action == "flush")
                await live.control(action)
            elif isinstance(action, Say) and isinstance(live, LiveChat):
                await live.say(action)
            elif isinstance(action, Reply):
                await self._transport.send(action.text)
            elif isinstance(action, Open):
                await self._open(action)
            elif isinstance(action, Belong):
                self._leg_of = action.call
            elif isinstance(action, End):
                self.stop(action.error)
                return False
        self._received_at = time.monotonic()
        return True

    async def _open(self, opening: Open) -> None:
        if opening.leg:
            self._leg = await self._phone_calls.pair(opening), opening.sides[0]
            self._leg_of = opening.call
            self.attach(self._leg[0].live)
        else:
            self.attach(await self._phone_calls.open(opening, self._inbox_s))

    async def _watch_idle(self) -> None:
        """One timer a connection: a timeout on each message would cost more than receiving it."""
        while True:
            chat = isinstance(self._live, LiveChat)
            limit_s = self._idle_s * (_PATIENCE if chat or self._paused else 1)
            # On hold, one leg sends nothing while the other goes on.
            received_at = max(self._received_at, self._phone_calls.heard_at(self._leg_of))
            if (left_s := received_at + limit_s - time.monotonic()) <= 0:
                return self.stop(f"no {'text' if chat else 'audio'} came for {limit_s:g} s")
            await asyncio.sleep(min(left_s, self._idle_s))

    async def _flush(self) -> bool:
        """End the call with what is still held. Say whether the peer was asked to close."""
        self.stop(SHUTDOWN)
        await _cancel(self._tasks)
        actions = self._protocol.finish(self.error)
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
            self.flushed.set()
        return any(isinstance(action, Reply) for action in actions)


async def _cancel(tasks: Sequence[asyncio.Task[object]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks)
