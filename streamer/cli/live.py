"""A microphone, or files at their own pace: shown as they happen, and served."""

import asyncio
import logging
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from streamer.audio.encodings import ENCODINGS
from streamer.audio.recording import Source, open_recording
from streamer.audio.vad_events import Lost
from streamer.cli.display import print_events, printable, report
from streamer.cli.loop import stop_event
from streamer.cli.sources import name_calls, open_microphone
from streamer.errors import StreamerError
from streamer.events import CallEnd, Event, from_json
from streamer.serve.outlets.subscription import Subscription
from streamer.serve.server import Server, serving
from streamer.serve.settings import Settings
from streamer.session.call import Call
from streamer.tracker import Tracker

log = logging.getLogger(__name__)


async def follow(
    files: tuple[Path, ...],
    device: str | None,
    channels: int | None,
    tracker: Tracker,
    settings: Settings,
    as_json: bool,
    record: Callable[[list[Event]], None],
) -> int:
    stop = stop_event()
    openers = {
        name: partial(open_recording, path, True, stop)
        for path, name in zip(files, name_calls(files), strict=True)
    } or {"mic": partial(open_microphone, device, channels, settings.roles, stop)}
    status = 0
    async with serving(settings, tracker) as server:
        for name, opener in openers.items():
            try:
                async with opener() as source:
                    call = tracker.open_call(
                        source.rate,
                        source.channels,
                        call=name,
                        roles=settings.roles,
                        speakers=settings.speakers,
                    )
                    await _follow_call(source, call, server, as_json, record)
            except StreamerError as error:
                report(error)
                status = 1
            if stop.is_set():
                break
    return status


async def _follow_call(
    source: Source, call: Call, server: Server, as_json: bool, record: Callable[[list[Event]], None]
) -> None:
    url = f"{server.url}/v1/events"
    with ExitStack() as stack:
        view = None
        if as_json or not sys.stdout.isatty():
            log.info(
                "listening to %s; dashboard at %s; events on %s",
                printable(source.name),
                server.dashboard,
                url,
            )
        else:
            from rich.live import Live

            from streamer.cli.live_view import LiveView

            view = LiveView(source.name, url, server.dashboard)
            stack.enter_context(Live(view, refresh_per_second=12))
        subscription = stack.enter_context(server.hub.subscribe(call.id))
        show = view.show if view else partial(print_events, as_json=as_json)
        showing = asyncio.create_task(_show(subscription, show, record))
        live = server.engine.open(call, ENCODINGS["f32le"])
        try:
            async for block in source.blocks:
                if showing.done():
                    break
                if isinstance(block, float):
                    await live.control(Lost(block))
                    continue
                await live.feed(block.tobytes())
                if view:
                    view.hear(block)
        except StreamerError as error:
            live.end(str(error))
            raise
        finally:
            live.end()
            await live.finished.wait()
            await showing
        if live.error:
            raise StreamerError(live.error)


async def _show(subscription: Subscription, *outputs: Callable[[list[Event]], None]) -> None:
    while messages := await subscription.take():
        events = [from_json(message.text) for message in messages]
        # On a thread, so that a stalled pipe holds up neither the audio nor the sockets.
        for output in outputs:
            await asyncio.to_thread(output, events)
        if isinstance(events[-1], CallEnd):
            return
