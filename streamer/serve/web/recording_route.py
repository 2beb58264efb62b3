"""`/v1/recording`: the dashboard sends a file, which is decoded as the command would decode it.

The page sends the file's bytes, and then an empty frame. The server answers with the format. The
page names the call and its roles, and the server says that the call is open. It sends the sound
back for playing as it goes, and closes at the call's end.
"""

import asyncio
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path, PurePosixPath

import msgspec
from aiohttp import WSCloseCode, WSMsgType, web

from streamer.audio.encodings import ENCODINGS
from streamer.audio.recording import Source, open_recording
from streamer.audio.vad_events import Lost
from streamer.errors import InputError, StreamerError
from streamer.serve.admission import Admission
from streamer.serve.engine.sessions import LiveCall
from streamer.serve.sockets import hang_up, read_query
from streamer.serve.web.playback import Playback
from streamer.serve.web.requests import check_socket_access, open_socket

MAX_FILE_BYTES = 200_000_000  # as in the dashboard's upload.js
MAX_UPLOADS = 4  # at once
_MAX_FRAME_BYTES = 1 << 20
_READ_WITHIN_S = 120.0


class _Choice(msgspec.Struct):
    call: str
    roles: str


class RecordingRoute:
    def __init__(self, admission: Admission) -> None:
        self._admission, self._uploads = admission, 0

    async def handle(self, request: web.Request) -> web.StreamResponse:
        settings = self._admission.settings
        check_socket_access(request, settings, "send", None)
        suffix = PurePosixPath(read_query(request, ("name",)).get("name", "")).suffix
        self._admission.check_room()
        if self._uploads >= MAX_UPLOADS:
            raise web.HTTPServiceUnavailable(text=f"{MAX_UPLOADS} recordings are being sent")
        socket = open_socket(
            request, max_msg_size=_MAX_FRAME_BYTES, receive_timeout=settings.idle_seconds
        )
        self._uploads += 1
        try:
            await socket.prepare(request)
            # The suffix is all that tells the format of a raw telephony file.
            error = await self._take(socket, suffix if re.fullmatch(r"\.\w{1,9}", suffix) else "")
            code = WSCloseCode.POLICY_VIOLATION if error else WSCloseCode.OK
            last = asyncio.create_task(_send(socket, {"type": "end", "error": error}))
            await hang_up(request, socket, last, code)
        finally:
            self._uploads -= 1
        return socket

    async def _take(self, socket: web.WebSocketResponse, suffix: str) -> str | None:
        """Give the reason, if the recording was not heard whole."""
        path = None
        try:
            with tempfile.TemporaryDirectory(prefix="erc-") as folder:
                await _receive_file(socket, path := Path(folder, f"recording{suffix}"))
                async with open_recording(path, False, asyncio.Event()) as source:
                    # An open file needs no name, and without one a crash leaves no audio behind.
                    shutil.rmtree(folder, ignore_errors=True)
                    live = await self._open_call(socket, source)
                    return await _hear(socket, source, live, path)
        except StreamerError as error:
            return _reason(error, path)
        except web.HTTPException as refusal:  # from admission, though the handshake is over
            return refusal.text
        except TimeoutError:
            return "the server waited too long for the page"
        except OSError as error:
            return f"the server cannot take it: {str(error.strerror).lower()}"

    async def _open_call(self, socket: web.WebSocketResponse, source: Source) -> LiveCall:
        await socket.send_json({"type": "format", "channels": source.channels})
        message = await socket.receive()
        try:
            text = message.data if message.type is WSMsgType.TEXT else ""
            choice = msgspec.json.decode(text, type=_Choice)
        except (msgspec.DecodeError, RecursionError):
            raise InputError('the next frame is {"call":"...","roles":"..."}') from None
        return await self._admission.open_call(
            choice.call,
            source.rate,
            source.channels,
            ENCODINGS["f32le"],
            roles=choice.roles,
            attributes={},
        )


async def _receive_file(socket: web.WebSocketResponse, path: Path) -> None:
    with path.open("wb") as file:
        while (message := await socket.receive()).type is WSMsgType.BINARY:
            if not message.data:
                return
            if file.tell() + len(message.data) > MAX_FILE_BYTES:
                raise InputError(f"it is over {MAX_FILE_BYTES // 10**6} MB")
            await asyncio.to_thread(file.write, message.data)
    raise InputError("a file comes as binary frames, and an empty one ends it")


async def _hear(
    socket: web.WebSocketResponse, source: Source, live: LiveCall, path: Path
) -> str | None:
    """The file has arrived, so the call is finished even if the page goes away."""
    live.recorded = True  # so that a busy server makes it wait, and skips none of its words
    playback = Playback(source.rate, source.channels)
    try:
        await _send(socket, {"type": "open", "rate": playback.rate, "channels": playback.channels})
        async for block in source.blocks:
            if live.finished.is_set():
                break
            if isinstance(block, float):
                await live.control(Lost(block))
            else:
                await live.feed(block.tobytes())
            async with asyncio.timeout(_READ_WITHIN_S):
                for sound in playback.encode(block):
                    await _send(socket, sound)
    except TimeoutError:
        live.end("the page stopped reading")
    except StreamerError as error:
        live.end(_reason(error, path))
    finally:
        live.end()
    await live.finished.wait()
    return live.error


async def _send(socket: web.WebSocketResponse, message: bytes | dict[str, object]) -> None:
    with suppress(ConnectionError):
        await (
            socket.send_bytes(message) if isinstance(message, bytes) else socket.send_json(message)
        )


def _reason(error: StreamerError, path: Path | None) -> str:
    return str(error).removeprefix(f"{path}: ")
