"""`/v1/audio`: one call's audio in, and its events back."""

import asyncio
import time
from typing import Literal, NoReturn

import msgspec
from aiohttp import WSCloseCode, WSMsgType, web

from streamer.audio.encodings import ENCODINGS, Encoding
from streamer.call import Call
from streamer.errors import InputError
from streamer.serve import metrics
from streamer.serve.access import check_access
from streamer.serve.engine import FAULT, SHUTDOWN, Engine
from streamer.serve.hub import Hub
from streamer.serve.live_call import LiveCall
from streamer.serve.settings import Settings, is_loopback
from streamer.serve.sockets import forward, hang_up, read_number, read_query, read_types
from streamer.tracker import Tracker

_CLOSE_CODES = {
    None: WSCloseCode.OK,
    FAULT: WSCloseCode.INTERNAL_ERROR,
    SHUTDOWN: WSCloseCode.GOING_AWAY,
}
_MAX_TEXT = 1024
_PARAMETERS = ("call", "rate", "channels", "encoding", "roles", "speakers", "types")


class _Command(msgspec.Struct):
    type: Literal["end"]


class AudioRoute:
    def __init__(self, tracker: Tracker, hub: Hub, engine: Engine, settings: Settings) -> None:
        self._tracker, self._hub, self._engine, self._settings = tracker, hub, engine, settings

    async def handle(self, request: web.Request) -> web.StreamResponse:
        check_access(request, self._settings, "send", request.query.get("call"))
        query = read_query(request, _PARAMETERS)
        types = read_types(query)
        socket = web.WebSocketResponse(
            compress=False,
            autoclose=False,
            max_msg_size=self._settings.max_frame_bytes + 1,
        )
        if not socket.can_prepare(request):
            raise InputError("this path takes a websocket")
        # Nothing waits between here and `open`, so that two requests cannot take one place or id.
        call, encoding = self._admit(query)
        with self._hub.subscribe(call.id, types) as subscription:
            live = self._engine.open(call, encoding)
            try:
                await socket.prepare(request)
                sending = asyncio.create_task(forward(subscription, socket))
                receiving = asyncio.create_task(_Receiver(socket, live, self._settings).run())
                await live.finished.wait()
            finally:
                live.end()
        subscription.close()
        receiving.cancel()
        await asyncio.wait([receiving])
        code = _CLOSE_CODES.get(live.error, WSCloseCode.POLICY_VIOLATION)
        await hang_up(request, socket, sending, code, live.error or "")
        return socket

    def _admit(self, query: dict[str, str]) -> tuple[Call, Encoding]:
        settings = self._settings
        if (state := self._engine.state(settings.max_calls)) != "ok":
            _refuse(state, len(self._engine.calls))
        rate, channels = read_number(query, "rate"), read_number(query, "channels")
        channels = 1 if channels is None else channels
        if rate is None:
            raise InputError("rate is needed, in Hz")
        if channels > settings.max_channels:
            raise InputError(f"{channels} channels; the limit is {settings.max_channels}")
        if not (encoding := ENCODINGS.get(query.get("encoding", "s16le").lower())):
            raise InputError(f"encoding must be one of {', '.join(ENCODINGS)}")
        roles = query.get("roles") or settings.roles
        if (
            not roles
            and channels > 1
            and not (is_loopback(settings.host) and settings.send_token is None)
        ):
            raise InputError("say who is on each channel with roles=customer,agent, or roles=none")
        if query.get("call") in self._engine.calls:
            raise web.HTTPConflict(text="a call with this id is already live")
        speakers = read_number(query, "speakers")
        if speakers is None and channels == 1:
            speakers = settings.speakers
        call = self._tracker.open_call(
            rate, channels, call=query.get("call"), roles=roles, speakers=speakers
        )
        return call, encoding


def _refuse(state: str, held: int) -> NoReturn:
    metrics.refused_calls.labels(state).inc()
    text = f"the server is {state}, with {held} call(s); try another, or try later"
    raise web.HTTPServiceUnavailable(text=text, headers={"Retry-After": "5"})


class _Receiver:
    def __init__(self, socket: web.WebSocketResponse, live: LiveCall, settings: Settings) -> None:
        self._socket, self._live, self._settings = socket, live, settings
        self._heard_at = time.monotonic()

    async def run(self) -> None:
        watching = asyncio.create_task(self._watch_for_silence())
        try:
            self._live.end(await self._receive())
            async for _ in self._socket:  # answers pings while the last turns are scored
                pass
        finally:
            watching.cancel()
            self._live.end()

    async def _receive(self) -> str | None:
        """Feed the call until it ends; give the reason if that was not the sender's wish."""
        async for message in self._socket:
            if message.type is WSMsgType.BINARY:
                if message.data:
                    self._heard_at = float("inf")  # time that we hold the sender up is not idle
                    await self._live.feed(message.data)
                    self._heard_at = time.monotonic()
            elif message.type is WSMsgType.TEXT:
                try:
                    msgspec.json.decode(message.data[:_MAX_TEXT], type=_Command)
                except msgspec.DecodeError:
                    return 'the only text frame is {"type":"end"}; audio goes in binary frames'
                return None
            elif getattr(message.data, "code", None) == WSCloseCode.MESSAGE_TOO_BIG:
                return f"a frame was over the limit of {self._settings.max_frame_bytes} bytes"
            else:
                return "the connection failed"
        return None

    async def _watch_for_silence(self) -> None:
        # One timer a call: a timeout on each frame would cost more than receiving it.
        limit = self._settings.idle_seconds
        while (left := self._heard_at + limit - time.monotonic()) > 0:
            await asyncio.sleep(min(left, limit))
        self._live.end(f"no audio came for {limit:g} s")
