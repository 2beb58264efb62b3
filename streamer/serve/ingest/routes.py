"""Where the platforms connect: who is let in, and the life of each socket."""

import asyncio
import base64
import ipaddress
import logging
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from streamer.errors import NetworkError, StreamerError
from streamer.serve.admission import Admission
from streamer.serve.auth import check_access, check_unsigned
from streamer.serve.engine.scheduler import FAULT, SHUTDOWN
from streamer.serve.engine.sessions import INBOX_S
from streamer.serve.ingest import asterisk, jambonz, twilio
from streamer.serve.ingest.actions import Platform
from streamer.serve.ingest.audiohook import AudioHook
from streamer.serve.ingest.audiohook_signature import Verifier
from streamer.serve.ingest.audiosocket import AudioSocket
from streamer.serve.ingest.connection import Connection, Exchange
from streamer.serve.ingest.receiving import IdleTimer, call_socket, close_code, receive
from streamer.serve.sockets import FAREWELL_S, close_with, read_query

# Pings come between the audio frames, so reading must go on even while scoring is far behind.
_AUDIOHOOK_INBOX_S = 60.0

log = logging.getLogger(__name__)


class PlatformRoutes:
    def __init__(self, admission: Admission) -> None:
        self._exchange, self._settings = Exchange(admission), admission.settings
        key, secret = self._settings.genesys_key, self._settings.genesys_secret
        self._verifier = Verifier(key, base64.b64decode(secret)) if key and secret else None
        self._connections: set[Connection] = set()

    def add_to(self, app: web.Application) -> None:
        for name in ("twilio", "audiohook", "jambonz", "asterisk"):
            for slash in ("", "/"):
                app.router.add_get(f"/v1/{name}{slash}", getattr(self, name))

    async def twilio(self, request: web.Request) -> web.StreamResponse:
        if token := self._settings.twilio_token:
            address = self._settings.twilio_url or f"wss://{request.host}{request.path}"
            if not twilio.is_signed(request.headers.get("X-Twilio-Signature", ""), token, address):
                raise web.HTTPForbidden(text="the signature is wrong; see --twilio-url")
        else:
            check_unsigned(request, self._settings, "ERC_TWILIO_TOKEN")
        return await self._carry(request, twilio.Twilio())

    async def audiohook(self, request: web.Request) -> web.StreamResponse:
        if not self._verifier:
            check_unsigned(request, self._settings, "ERC_GENESYS_KEY and ERC_GENESYS_SECRET")
        elif problem := self._verifier.problem(request.raw_path, request.headers, time.time()):
            raise web.HTTPUnauthorized(text=problem)
        ids = (request.headers.get(f"Audiohook-{kind}-Id") for kind in ("Session", "Organization"))
        return await self._carry(request, AudioHook(*ids), inbox_s=_AUDIOHOOK_INBOX_S)

    async def jambonz(self, request: web.Request) -> web.StreamResponse:
        query = self._query(request, "sampleRate", "mixType")
        return await self._carry(request, jambonz.Jambonz(query), jambonz.SUBPROTOCOL)

    async def asterisk(self, request: web.Request) -> web.StreamResponse:
        query = self._query(request, "role")
        # A second leg belongs to a call that is already held, however full the server is.
        joining = query.get("call") in self._exchange.admission.engine.calls
        platform = asterisk.Asterisk(query)
        return await self._carry(request, platform, asterisk.SUBPROTOCOL, joining=joining)

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        """Take AudioSocket connections, if asked to. On the way out, hang up on every platform."""
        host, port, server = self._settings.host, self._settings.audiosocket_port, None
        if port is not None:
            try:
                server = await asyncio.start_server(self._audiosocket, host, port)
            except OSError:
                raise NetworkError(
                    f"cannot listen on port {port}; see --audiosocket-port"
                ) from None
        try:
            yield
        finally:
            if server:
                server.close()
            for connection in self._connections:
                connection.stop(SHUTDOWN)
            await asyncio.sleep(0.05 * bool(self._connections))  # they pass on what they hold

    def _query(self, request: web.Request, *more: str) -> dict[str, str]:
        check_access(request, self._settings, "send", None)
        return read_query(request, ("call", *more, "roles", *self._settings.metadata))

    async def _carry(
        self,
        request: web.Request,
        platform: Platform,
        *protocols: str,
        inbox_s: float = INBOX_S,
        joining: bool = False,
    ) -> web.StreamResponse:
        socket = call_socket(request, self._settings, protocols)
        if not joining:
            self._exchange.admission.check_room()
        await socket.prepare(request)
        connection = Connection(self._exchange, platform, socket.send_str, inbox_s)
        with IdleTimer(self._settings, connection.stop) as idle:
            reading = receive(socket, connection.take, idle, self._settings)
            asked_to_close = await self._follow(connection, reading, request.path)
        with suppress(TimeoutError, ConnectionError):
            async with asyncio.timeout(FAREWELL_S):
                if asked_to_close:
                    await receive(socket, connection.take, idle, self._settings)
                await close_with(socket, close_code(connection.error), connection.error or "")
        return socket

    async def _audiosocket(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        async def read() -> str | None:
            while (data := await reader.read(1 << 14)) and await connection.take(data):
                idle.heard_at = time.monotonic()
            return None

        peer = ipaddress.ip_address(writer.get_extra_info("peername")[0])
        try:
            if not any(peer in network for network in self._settings.audiosocket_networks):
                log.warning("AudioSocket: %s is not allowed; see --audiosocket-allow", peer)
                return
            connection = Connection(self._exchange, AudioSocket())
            with IdleTimer(self._settings, connection.stop) as idle:
                await self._follow(connection, read(), "AudioSocket")
        finally:
            writer.close()

    async def _follow(
        self, connection: Connection, reading: Awaitable[str | None], name: str
    ) -> bool:
        async def read() -> None:
            try:
                connection.stop(await reading)
            except StreamerError as error:
                connection.stop(str(error))
            except ConnectionError:
                connection.stop("the connection failed")
            except Exception:
                log.exception("%s failed", name)
                connection.stop(FAULT)

        self._connections.add(connection)
        task = asyncio.create_task(read())
        try:
            await connection.over.wait()
        finally:
            task.cancel()
            await asyncio.wait([task])
            self._connections.remove(connection)
            asked_to_close = await connection.finish()
        if connection.error not in (None, SHUTDOWN):
            # A platform shows its users little of why a stream ended.
            log.warning("%s: %s", name, connection.error)
        return asked_to_close
