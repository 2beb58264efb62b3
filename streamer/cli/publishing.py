"""Send the events of files and chats to the outlets that the settings name."""

import asyncio
from collections.abc import Iterator, Mapping

from streamer.cli import loop
from streamer.events import Event
from streamer.serve.settings import Settings


def publish_all(
    results: Iterator[list[Event]], settings: Settings, dates: Mapping[str, float] | None = None
) -> None:
    """Run `results` to its end, no faster than the outlets take them.

    `dates` has the Unix time at which a call began, where that is known and is not now.
    """
    if settings.mqtt or settings.store or settings.webhook:
        loop.run(_publish(results, settings, dates))
    else:
        for _ in results:
            pass


async def _publish(
    results: Iterator[list[Event]], settings: Settings, dates: Mapping[str, float] | None
) -> None:
    from streamer.serve.outlets.hub import Hub
    from streamer.serve.outlets.outbox import flush, publish_with_backpressure
    from streamer.serve.outlets.startup import outlets

    hub = Hub(dates)
    async with outlets(hub, settings, lossless=True):
        while (events := await asyncio.to_thread(next, results, None)) is not None:
            await publish_with_backpressure(hub, events)
        await flush(hub)
