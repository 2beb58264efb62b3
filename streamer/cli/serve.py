"""`erc-stream serve`."""

import asyncio
import gc
import logging
import signal
from typing import Any

import click

from streamer.cli import loop, options
from streamer.cli.display import print_events
from streamer.events import from_json
from streamer.serve.outlets.hub import Hub
from streamer.serve.server import serving
from streamer.serve.settings import Settings, is_loopback
from streamer.tracker import Tracker

log = logging.getLogger(__name__)


@click.command()
@options.as_json
@options.scoring
@options.words(
    "Also give out transcripts; or hear the voice alone.  [default: score words, give out none]",
    default=None,
)
@options.outlets
@options.platforms
@options.limits
@options.config
def command(as_json: bool, **values: Any) -> None:
    """Take live calls from programs and phone platforms; serve their events and a dashboard.

    SIGTERM lets open calls go on for --drain-seconds; Ctrl-C finishes them at once.
    Each setting can also come from the environment: --max-calls is ERC_MAX_CALLS.
    """
    settings = options.make_settings(values)
    tracker = options.make_tracker(values)
    if tracker.bundle.description.prosody:
        log.warning(
            "this model uses openSMILE, whose licence bars commercial use; see --model open"
        )
    tracker.warm_up()
    gc.freeze()  # a full collection would otherwise walk every imported module, in mid-call
    loop.run(_serve(settings, tracker, as_json))


async def _serve(settings: Settings, tracker: Tracker, as_json: bool) -> None:
    signals: asyncio.Queue[int] = asyncio.Queue()
    loop.on_signals(signals.put_nowait)
    async with serving(settings, tracker) as server:
        printing = [asyncio.create_task(_print(server.hub))] if as_json else []
        log.info("dashboard at %s; serving on %s", server.dashboard, server.url)
        if not settings.tls_cert and not is_loopback(settings.host):
            log.warning("TLS is off: audio and tokens are readable on the network; see --tls-cert")
        if await signals.get() == signal.SIGTERM:
            log.info("draining %d call(s)", len(server.engine.calls))
            waits = [
                asyncio.ensure_future(server.engine.drain(settings.drain_seconds)),
                asyncio.ensure_future(signals.get()),
            ]
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            for wait in waits:
                wait.cancel()
    await asyncio.gather(*printing)


async def _print(hub: Hub) -> None:
    with hub.subscribe() as subscription:
        while messages := await subscription.take():
            await asyncio.to_thread(print_events, [from_json(m.text) for m in messages], True)
