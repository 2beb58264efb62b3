"""`/v1/audio` and `/v1/text`: one call in, and its events back."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from aiohttp import web

from streamer.audio.encodings import ENCODINGS
from streamer.errors import InputError
from streamer.serve.admission import Admission
from streamer.serve.auth import check_access
from streamer.serve.engine.sessions import LiveCall, LiveChat
from streamer.serve.ingest.receiving import IdleTimer, call_socket, close_code, receive
from streamer.serve.outlets.hub import Hub
from streamer.serve.sockets import forward, hang_up, read_number, read_query, read_types

_MAX_COMMAND = 1 << 17  # characters


class _End(msgspec.Struct, tag="end"):
    pass


class _Text(msgspec.Struct, tag="text"):
    speaker: str
    text: str


class CallRoutes:
    def __init__(self, admission: Admission, hub: Hub) -> None:
        self._admission, self._hub = admission, hub
        self._engine, self._settings = admission.engine, admission.settings

    async def audio(self, request: web.Request) -> web.StreamResponse:
        query, socket = self._greet(request, "rate", "channels", "encoding", "speakers")
        settings, types = self._settings, read_types(query)
        rate, channels, speakers = (read_number(query, k) for k in ("rate", "channels", "speakers"))
        channels = 1 if channels is None else channels
        if rate is None:
            raise InputError("rate is needed, in Hz")
        if not (encoding := ENCODINGS.get(query.get("encoding", "s16le").lower())):
            raise InputError(f"encoding must be one of {', '.join(ENCODINGS)}")
        roles = query.get("roles") or settings.roles
        if not roles and channels > 1 and settings.has_tokens:
            raise InputError("say who is on each channel with roles=customer,agent, or roles=none")
        if speakers is None and channels == 1:
            speakers = settings.speakers
        call = await self._admission.call(query.get("call"), rate, channels, roles, query, speakers)
        live = self._engine.open(call, encoding)
        return await self._converse(request, socket, live, types, partial(_take_audio, live))

    async def text(self, request: web.Request) -> web.StreamResponse:
        query, socket = self._greet(request)
        types, roles = read_types(query), query.get("roles") or self._settings.roles
        live = self._engine.open_chat(await self._admission.chat(query.get("call"), roles, query))
        return await self._converse(request, socket, live, types, partial(_take_text, live))

    def _greet(
        self, request: web.Request, *more: str
    ) -> tuple[dict[str, str], web.WebSocketResponse]:
        check_access(request, self._settings, "send", request.query.get("call"))
        query = read_query(request, ("call", *more, "roles", "types", *self._settings.metadata))
        return query, call_socket(request, self._settings)

    async def _converse(
        self,
        request: web.Request,
        socket: web.WebSocketResponse,
        live: LiveCall | LiveChat,
        types: frozenset[str],
        take: Callable[[bytes | str], Awaitable[bool]],
    ) -> web.StreamResponse:
        async def listen() -> None:
            chat = isinstance(live, LiveChat)
            with IdleTimer(self._settings, live.end, "text" if chat else "audio") as idle:
                try:
                    live.end(await receive(socket, take, idle, self._settings))
                finally:
                    live.end()
            async for _ in socket:  # answers pings while the last turns are scored
                pass

        with self._hub.subscribe(live.call.id, types, live.call.began_after) as subscription:
            try:
                await socket.prepare(request)
                sending = asyncio.create_task(forward(subscription, socket))
                receiving = asyncio.create_task(listen())
                await live.finished.wait()
            finally:
                live.end()
        subscription.close()
        receiving.cancel()
        await asyncio.wait([receiving])
        await hang_up(request, socket, sending, close_code(live.error), live.error or "")
        return socket


async def _take_audio(live: LiveCall, message: bytes | str) -> bool:
    if isinstance(message, bytes):
        await live.feed(message)
        return True
    if not isinstance(_command(message), _End):
        raise InputError('the only text frame is {"type":"end"}; audio goes in binary frames')
    return False


async def _take_text(live: LiveChat, message: bytes | str) -> bool:
    match _command(message):
        case _Text(speaker, text):
            await live.say(speaker, text)
            return True
        case _End():
            return False
    raise InputError('a frame is {"type":"text","speaker":"...","text":"..."} or {"type":"end"}')


def _command(message: bytes | str) -> _Text | _End | None:
    try:
        return msgspec.json.decode(message[:_MAX_COMMAND], type=_Text | _End)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return None
