"""Start the outlets that the settings name: MQTT, webhooks, the cluster and the history file."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from streamer.serve.outlets.hub import Hub
from streamer.serve.outlets.store import storing
from streamer.serve.settings import Settings
from streamer.storage.history import History


@asynccontextmanager
async def outlets(
    hub: Hub,
    settings: Settings,
    dashboard: Callable[[], str | None] = lambda: None,
    *,
    lossless: bool = False,
) -> AsyncIterator[History | None]:
    """Give the history, if there is one. With `lossless`, any event dropped is an error.

    `dashboard` gives this process's own address for links, once it has one.
    """
    history, cluster = None, None
    async with AsyncExitStack() as stack:
        stack.callback(asyncio.create_task(hub.keep_expiring()).cancel)
        if settings.mqtt:
            from streamer.serve.outlets.mqtt import publishing

            await stack.enter_async_context(publishing(hub, settings, lossless=lossless))
        if settings.webhook:
            from streamer.serve.outlets.webhooks import posting

            await stack.enter_async_context(posting(hub, settings, dashboard, lossless=lossless))
        if settings.cluster:
            from streamer.serve.outlets.cluster import Cluster

            cluster = Cluster(hub, settings)
        if settings.store:
            on_deletion = cluster.announce_deletions if cluster else None
            history = await stack.enter_async_context(
                storing(hub, settings.store, settings.retention_days, on_deletion)
            )
        if cluster:  # only now, so that the store sees all that other nodes send
            await stack.enter_async_context(cluster.joined())
        yield history
