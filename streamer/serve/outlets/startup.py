"""Start the outlets that the settings name: MQTT, the cluster and the history file."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from streamer.serve.outlets.hub import Hub
from streamer.serve.outlets.store import storing
from streamer.serve.settings import Settings
from streamer.storage.history import History


@asynccontextmanager
async def outlets(
    hub: Hub, settings: Settings, *, lossless: bool = False
) -> AsyncIterator[History | None]:
    """Give the history, if there is one. With `lossless`, any event dropped is an error."""
    history, cluster = None, None
    async with AsyncExitStack() as stack:
        stack.callback(asyncio.create_task(hub.keep_expiring()).cancel)
        if settings.mqtt:
            from streamer.serve.outlets.mqtt import publishing

            await stack.enter_async_context(publishing(hub, settings, lossless=lossless))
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
