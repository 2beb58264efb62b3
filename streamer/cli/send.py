"""`erc-stream send`."""

import asyncio
import ssl
from contextlib import suppress
from pathlib import Path

import click
import numpy as np
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from yarl import URL

from streamer.audio.recording import Source, open_recording
from streamer.cli import loop, options
from streamer.cli.display import print_events
from streamer.cli.sources import check_source, name_calls, open_microphone
from streamer.errors import AudioError, InputError, NetworkError
from streamer.events import from_json

_SCHEMES = {"ws": "ws", "wss": "wss", "http": "ws", "https": "wss"}
_MAX_GAP_S = 3600


@click.command()
@click.argument(
    "files", nargs=-1, type=click.Path(path_type=Path, readable=False), metavar="[FILE]"
)
@click.argument("url")
@options.source
@click.option("--realtime", is_flag=True, help="Send a file at its own pace.")
@click.option("--call", help="The call's id.  [default: the file's stem, or one from the server]")
@options.roles
@options.speakers
@options.as_json
@click.option(
    "--token", envvar="ERC_SEND_TOKEN", help="The server's send token.  [env: ERC_SEND_TOKEN]"
)
@click.option("--ca", type=options.FILE, help="PEM certificates to trust for wss://.")
def command(
    files: tuple[Path, ...],
    url: str,
    mic: bool,
    device: str | None,
    channels: int | None,
    realtime: bool,
    call: str | None,
    roles: str,
    speakers: int | None,
    as_json: bool,
    token: str | None,
    ca: Path | None,
) -> None:
    """Stream a file or --mic to the server at URL (ws://HOST:PORT), and print its events.

    As a file, - is standard input.
    """
    check_source(files, mic, device, channels)
    if len(files) > 1:
        raise click.UsageError("send takes one file")
    address = _audio_url(url)
    query = {
        "roles": roles,
        "speakers": speakers,
        "call": call or address.query.get("call") or "".join(name_calls(files)),
    }
    address = address.update_query({key: value for key, value in query.items() if value})

    async def main() -> None:
        stop = loop.stop_event()
        async with (
            open_microphone(device, channels or (speakers and 1), roles, stop)
            if mic
            else open_recording(files[0], realtime, stop)
        ) as source:
            full = address.update_query(
                rate=source.rate, channels=source.channels, encoding="f32le"
            )
            async with await _connect(full, token, ca) as socket:
                await _exchange(socket, source, as_json)

    loop.run(main())


def _audio_url(text: str) -> URL:
    try:
        url = URL(text)
        url = url.with_scheme(_SCHEMES[url.scheme])
    except (KeyError, ValueError):
        raise click.UsageError("the URL must look like ws://HOST:PORT or wss://HOST") from None
    return url.with_path("/v1/audio", keep_query=True) if url.path in ("", "/") else url


async def _connect(url: URL, token: str | None, ca: Path | None) -> ClientConnection:
    try:
        tls = ssl.create_default_context(cafile=ca) if url.scheme == "wss" else None
    except OSError:
        raise InputError(f"{ca}: not a file of PEM certificates") from None
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        # No proxy from the environment: audio goes only where the user said. No limit on a pong,
        # since it waits behind all the audio that was sent before it.
        return await connect(
            str(url),
            additional_headers=headers,
            ssl=tls,
            compression=None,
            proxy=None,
            ping_timeout=None,
        )
    except InvalidStatus as error:
        reason = bytes(error.response.body).decode(errors="replace")[:200]
        raise NetworkError(f"the server refused the call: {reason or error}") from None
    except (OSError, WebSocketException) as error:
        reason = str(error) if isinstance(error, OSError) else "it is not a websocket server"
        raise NetworkError(f"cannot reach {url.host}:{url.port}: {reason or 'timed out'}") from None


async def _exchange(socket: ClientConnection, source: Source, as_json: bool) -> None:
    async def send() -> None:
        with suppress(ConnectionClosed):
            try:
                async for block in source.blocks:
                    if isinstance(block, float):
                        await _send_gap(socket, source, block)
                    else:
                        await socket.send(block.tobytes())
            finally:
                await socket.send('{"type":"end"}')

    sending = asyncio.create_task(send())
    try:
        with suppress(ConnectionClosed):
            async for message in socket:
                await asyncio.to_thread(print_events, [from_json(message)], as_json)
        if socket.close_code != 1000:
            raise NetworkError(
                f"the call ended early: {socket.close_reason or 'the connection was lost'}"
            )
        await sending
    finally:
        sending.cancel()


async def _send_gap(socket: ClientConnection, source: Source, seconds: float) -> None:
    """Silence keeps the server's clock right, and a pause around it makes it a `gap`."""
    if seconds > _MAX_GAP_S:
        raise AudioError(
            f"{source.name}: {seconds:.0f} s of audio are missing; `send` fills in at most "
            f"{_MAX_GAP_S} s at a time"
        )
    frames, size = round(seconds * source.rate), source.rate // 10
    await socket.send('{"type":"pause"}')
    for first in range(0, frames, size):
        await socket.send(np.zeros((min(size, frames - first), source.channels), "<f4").tobytes())
    await socket.send('{"type":"resume"}')
