"""What all the websockets that carry a call in have in common."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Self

from aiohttp import WSCloseCode, WSMsgType, web

from streamer.errors import InputError, StreamerError
from streamer.serve.engine.scheduler import FAULT, SHUTDOWN
from streamer.serve.settings import Settings

_CHAT_PATIENCE = 15  # times that for audio: people take long to type
_CLOSE_CODES = {
    None: WSCloseCode.OK,
    FAULT: WSCloseCode.INTERNAL_ERROR,
    SHUTDOWN: WSCloseCode.GOING_AWAY,
}


def close_code(error: str | None) -> WSCloseCode:
    return _CLOSE_CODES.get(error, WSCloseCode.POLICY_VIOLATION)


def call_socket(
    request: web.Request, settings: Settings, protocols: tuple[str, ...] = ()
) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(
        compress=False,
        autoclose=False,
        max_msg_size=settings.max_frame_bytes + 1,
        protocols=protocols,
    )
    if not socket.can_prepare(request):
        raise InputError("this path takes a websocket")
    return socket


class IdleTimer:
    """One timer a call: a timeout on each frame would cost more than receiving it."""

    def __init__(self, settings: Settings, end: Callable[[str], None], what: str = "audio") -> None:
        self.heard_at = time.monotonic()
        self._limit_s = settings.idle_seconds * (_CHAT_PATIENCE if what == "text" else 1)
        self._end, self._what = end, what

    def __enter__(self) -> Self:
        self._watching = asyncio.create_task(self._watch())
        return self

    def __exit__(self, *_: object) -> None:
        self._watching.cancel()

    async def _watch(self) -> None:
        while (left := self.heard_at + self._limit_s - time.monotonic()) > 0:
            await asyncio.sleep(min(left, self._limit_s))
        self._end(f"no {self._what} came for {self._limit_s:g} s")


async def receive(
    socket: web.WebSocketResponse,
    take: Callable[[bytes | str], Awaitable[bool]],
    idle: IdleTimer,
    settings: Settings,
) -> str | None:
    """Pass on messages while `take` wants more. Give the cause of an unwanted end."""
    async for kind, data, _ in socket:
        if kind is WSMsgType.ERROR:
            if getattr(data, "code", None) == WSCloseCode.MESSAGE_TOO_BIG:
                return f"a frame was over the limit of {settings.max_frame_bytes} bytes"
            return "the connection failed"
        if data == b"":
            continue
        idle.heard_at = math.inf  # time that we hold the sender up is not idle
        try:
            if not await take(data):
                break
        except StreamerError as error:
            return str(error)
        idle.heard_at = time.monotonic()
    return None
