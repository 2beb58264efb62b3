"""Where calls come in: each protocol's address, who is let in, and what its query says."""

import asyncio
import base64
import ipaddress
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager

from aiohttp import web

from streamer.audio.encodings import ENCODINGS, Encoding
from streamer.errors import InputError, NetworkError
from streamer.serve.admission import Admission
from streamer.serve.auth import check_access, check_unsigned
from streamer.serve.engine.scheduler import SHUTDOWN
from streamer.serve.engine.sessions import INBOX_S, LiveCall, LiveChat
from streamer.serve.ingest import asterisk, jambonz, twilio
from streamer.serve.ingest.actions import IngestProtocol
from streamer.serve.ingest.audiohook import AudioHook
from streamer.serve.ingest.audiohook_signature import Verifier
from streamer.serve.ingest.audiosocket import AudioSocket
from streamer.serve.ingest.connection import Connection
from streamer.serve.ingest.native import NativeAudio, NativeText
from streamer.serve.ingest.phone_calls import PhoneCalls
from streamer.serve.ingest.transports import TcpTransport, Transport, WebSocketTransport
from streamer.serve.outlets.hub import Hub
from streamer.serve.sockets import CLOSE_TIMEOUT_S, read_number, read_query, read_types

# Pings come between the audio frames, so reading must go on even while scoring is far behind.
_AUDIOHOOK_INBOX_S = 60.0
# Twilio sends a hundred packets a second, and waking for one costs more than decoding it.
_BUSY_CALLS, _TWILIO_REST_S = 60, 0.04

log = logging.getLogger(__name__)


class IngestRoutes:
    def __init__(self, admission: Admission, hub: Hub) -> None:
        self._admission, self._settings, self._hub = admission, admission.settings, hub
        self._phone_calls = PhoneCalls(admission)
        key, secret = self._settings.genesys_key, self._settings.genesys_secret
        self._verifier = Verifier(key, base64.b64decode(secret)) if key and secret else None
        self._connections: set[Connection] = set()

    def add_to(self, app: web.Application) -> None:
        for name in ("audio", "text", "twilio", "audiohook", "jambonz", "asterisk"):
            for slash in ("", "/"):
                app.router.add_get(f"/v1/{name}{slash}", getattr(self, name))

    async def audio(self, request: web.Request) -> web.StreamResponse:
        check_access(request, self._settings, "send", request.query.get("call"))
        query = self._query(request, "rate", "channels", "encoding", "speakers", "types")
        transport, types = self._websocket(request), read_types(query)
        rate, channels, speakers = (read_number(query, k) for k in ("rate", "channels", "speakers"))
        channels, roles = 1 if channels is None else channels, query.get("roles", "")
        if rate is None:
            raise InputError("rate is needed, in Hz")
        encoding = _read_encoding(query)
        if channels > 1 and not (roles or self._settings.roles) and self._settings.has_tokens:
            raise InputError("say who is on each channel with roles=customer,agent, or roles=none")
        live = await self._admission.open_call(
            query.get("call"),
            rate,
            channels,
            encoding,
            roles=roles,
            attributes=query,
            speakers=speakers,
        )
        return await self._serve_native(transport, NativeAudio(), live, types)

    async def text(self, request: web.Request) -> web.StreamResponse:
        check_access(request, self._settings, "send", request.query.get("call"))
        query = self._query(request, "types", "rate", "encoding")
        transport, types = self._websocket(request), read_types(query)
        protocol = NativeText(read_number(query, "rate"), _read_encoding(query))
        live = await self._admission.open_chat(query.get("call"), query.get("roles", ""), query)
        return await self._serve_native(transport, protocol, live, types)

    async def twilio(self, request: web.Request) -> web.StreamResponse:
        if token := self._settings.twilio_token:
            address = self._settings.twilio_url or f"wss://{request.host}{request.path}"
            if not twilio.is_signed(request.headers.get("X-Twilio-Signature", ""), token, address):
                raise web.HTTPForbidden(text="the signature is wrong; see --twilio-url")
        else:
            check_unsigned(request, self._settings, "ERC_TWILIO_TOKEN")
        return await self._serve_platform(request, twilio.Twilio(), rest_s=self._twilio_rest_s)

    async def audiohook(self, request: web.Request) -> web.StreamResponse:
        if not self._verifier:
            check_unsigned(request, self._settings, "ERC_GENESYS_KEY and ERC_GENESYS_SECRET")
        elif problem := self._verifier.problem(request.raw_path, request.headers, time.time()):
            raise web.HTTPUnauthorized(text=problem)
        ids = (request.headers.get(f"Audiohook-{kind}-Id") for kind in ("Session", "Organization"))
        return await self._serve_platform(request, AudioHook(*ids), inbox_s=_AUDIOHOOK_INBOX_S)

    async def jambonz(self, request: web.Request) -> web.StreamResponse:
        check_access(request, self._settings, "send", None)
        query = self._query(request, "sampleRate", "mixType", "direction")
        return await self._serve_platform(request, jambonz.Jambonz(query), *jambonz.SUBPROTOCOLS)

    async def asterisk(self, request: web.Request) -> web.StreamResponse:
        check_access(request, self._settings, "send", None)
        query = self._query(request, "role")
        # A second leg belongs to a call that is already held, however full the server is.
        joining = query.get("call") in self._admission.engine.calls
        protocol = asterisk.Asterisk(query)
        return await self._serve_platform(request, protocol, asterisk.SUBPROTOCOL, joining=joining)

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        """Take AudioSocket connections, if asked to. On the way out, stop every connection."""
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
            if flushes := [asyncio.create_task(each.flushed.wait()) for each in self._connections]:
                await asyncio.wait(flushes, timeout=CLOSE_TIMEOUT_S)

    def _twilio_rest_s(self) -> float:
        return _TWILIO_REST_S if len(self._admission.engine.calls) >= _BUSY_CALLS else 0.0

    def _query(self, request: web.Request, *more: str) -> dict[str, str]:
        return read_query(request, ("call", *more, "roles", *self._settings.metadata))

    def _websocket(self, request: web.Request, *subprotocols: str) -> WebSocketTransport:
        return WebSocketTransport(request, self._settings.max_frame_bytes, *subprotocols)

    async def _serve_native(
        self,
        transport: WebSocketTransport,
        protocol: IngestProtocol,
        live: LiveCall | LiveChat,
        types: frozenset[str],
    ) -> web.StreamResponse:
        with (
            self._hub.subscribe(live.call.id, types) as replies,
            self._connection(transport, protocol) as connection,
        ):
            connection.attach(live)
            await connection.run(replies)
        return transport.socket

    async def _serve_platform(
        self,
        request: web.Request,
        protocol: IngestProtocol,
        *subprotocols: str,
        inbox_s: float = INBOX_S,
        joining: bool = False,
        rest_s: Callable[[], float] | None = None,
    ) -> web.StreamResponse:
        transport = self._websocket(request, *subprotocols)
        transport.rest_s = rest_s
        if not joining:
            self._admission.check_room()
        await self._run_platform(request.path, transport, protocol, inbox_s)
        return transport.socket

    async def _audiosocket(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with closing(writer):
            peer = ipaddress.ip_address(writer.get_extra_info("peername")[0])
            if any(peer in network for network in self._settings.audiosocket_networks):
                await self._run_platform("AudioSocket", TcpTransport(reader, writer), AudioSocket())
            else:
                log.warning("AudioSocket: %s is not allowed; see --audiosocket-allow", peer)

    async def _run_platform(
        self, name: str, transport: Transport, protocol: IngestProtocol, inbox_s: float = INBOX_S
    ) -> None:
        with self._connection(transport, protocol, inbox_s) as connection:
            await connection.run()
        if connection.error not in (None, SHUTDOWN):
            # A platform shows its users little of why a stream ended.
            log.warning("%s: %s", name, connection.error)

    @contextmanager
    def _connection(
        self, transport: Transport, protocol: IngestProtocol, inbox_s: float = INBOX_S
    ) -> Iterator[Connection]:
        idle_s = self._settings.idle_seconds
        connection = Connection(transport, protocol, self._phone_calls, idle_s, inbox_s)
        self._connections.add(connection)
        try:
            yield connection
        finally:
            self._connections.remove(connection)


def _read_encoding(query: dict[str, str]) -> Encoding:
    if not (encoding := ENCODINGS.get(query.get("encoding", "s16le").lower())):
        raise InputError(f"encoding must be one of {', '.join(ENCODINGS)}")
    return encoding
