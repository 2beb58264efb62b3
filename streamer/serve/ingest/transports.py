"""What a connection's messages travel on: a websocket, or plain TCP."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol

from aiohttp import WSCloseCode, WSMsgType, web

from streamer.errors import InputError
from streamer.serve.engine.scheduler import FAULT, SHUTDOWN
from streamer.serve.sockets import close_with

# It says whether more messages are wanted. None is a yes with nothing to wait for.
Take = Callable[[bytes | str], Awaitable[bool] | None]
_CLOSED = WSMsgType.CLOSE, WSMsgType.CLOSING, WSMsgType.CLOSED
_CLOSE_CODES = {
    None: WSCloseCode.OK,
    FAULT: WSCloseCode.INTERNAL_ERROR,
    SHUTDOWN: WSCloseCode.GOING_AWAY,
}
_READ_BYTES = 1 << 14


class Transport(Protocol):
    async def accept(self) -> None:
        """Finish the handshake, if there is one."""

    async def read(self, take: Take) -> None:
        """Pass on messages until the peer closes. A failure is an InputError or ConnectionError."""

    async def send(self, text: str) -> None: ...

    async def close(self, error: str | None) -> None: ...

    def abort(self) -> None:
        """Cut off a peer that does not read."""


class WebSocketTransport:
    def __init__(self, request: web.Request, max_bytes: int, *subprotocols: str) -> None:
        self._request, self._max_bytes = request, max_bytes
        self.rest_s: Callable[[], float] | None = None  # between reads, so that each gets more
        self.socket = web.WebSocketResponse(
            compress=False, autoclose=False, max_msg_size=max_bytes + 1, protocols=subprotocols
        )
        if not self.socket.can_prepare(request):
            raise InputError("this path takes a websocket")

    async def accept(self) -> None:
        await self.socket.prepare(self._request)

    async def read(self, take: Take) -> None:
        line = self._request.transport if self.rest_s else None
        while True:  # `async for` would cost one more coroutine for each message
            kind, data, _ = await self.socket.receive()
            if kind in _CLOSED:
                return
            if line and line.is_reading():
                self._rest(line)
            if kind is WSMsgType.ERROR:
                if getattr(data, "code", None) == WSCloseCode.MESSAGE_TOO_BIG:
                    raise InputError(f"a frame was over the limit of {self._max_bytes} bytes")
                raise ConnectionError
            if data != b"" and (taking := take(data)) and not await taking:
                return

    async def send(self, text: str) -> None:
        await self.socket.send_str(text)

    async def close(self, error: str | None) -> None:
        if self.socket.prepared:
            code = _CLOSE_CODES.get(error, WSCloseCode.POLICY_VIOLATION)
            await close_with(self.socket, code, error or "")

    def abort(self) -> None:
        if self._request.transport:
            self._request.transport.abort()

    def _rest(self, line: asyncio.Transport) -> None:
        """Only a line that is being read may rest, or this would undo aiohttp's back-pressure."""
        if self.rest_s and (seconds := self.rest_s()):
            line.pause_reading()
            asyncio.get_running_loop().call_later(seconds, _resume, line)


def _resume(line: asyncio.Transport) -> None:
    if not line.is_closing():
        line.resume_reading()


class TcpTransport:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def accept(self) -> None:
        pass

    async def read(self, take: Take) -> None:
        while data := await self._reader.read(_READ_BYTES):
            if (taking := take(data)) and not await taking:
                return

    async def send(self, text: str) -> None:
        self._writer.write(text.encode())
        await self._writer.drain()

    async def close(self, error: str | None) -> None:
        self._writer.close()

    def abort(self) -> None:
        self._writer.transport.abort()
