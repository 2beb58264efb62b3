"""Where events go besides subscribers, when asked: the history file and the MQTT broker."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from streamer.errors import HistoryError
from streamer.serve.outlets.hub import DEFAULT_TYPES, QUEUE_SIZE, Hub, Subscription
from streamer.serve.settings import Settings
from streamer.storage.history import History

_WRITE_EVERY_S, _RETRY_S, _EXPIRE_EVERY_S = 0.2, 1.0, 600

log = logging.getLogger(__name__)


@asynccontextmanager
async def outlets(hub: Hub, settings: Settings) -> AsyncIterator[History | None]:
    history = None
    async with AsyncExitStack() as stack:
        if settings.mqtt:
            from streamer.serve.outlets.mqtt import publishing

            await stack.enter_async_context(publishing(hub, settings))
        if settings.cluster:
            from streamer.serve.outlets.cluster import clustering

            await stack.enter_async_context(clustering(hub, settings))
        if settings.store:
            history = History(settings.store, create=True)
            if settings.retention_days is not None:
                history.keep_for(settings.retention_days)
            history.expire()
            await stack.enter_async_context(_storing(hub, history))
        yield history


@asynccontextmanager
async def _storing(hub: Hub, history: History) -> AsyncIterator[None]:
    with hub.subscribe(types=DEFAULT_TYPES | {"hindsight"}) as outbox:
        writing = asyncio.create_task(_write(history, outbox))
        expiring = asyncio.create_task(_expire(history))
        try:
            yield
        finally:
            expiring.cancel()
            outbox.close()
            await writing


async def _write(history: History, outbox: Subscription) -> None:
    """A full disk or a locked file holds events back, and never holds up the audio."""
    failing = False
    while messages := await outbox.take(QUEUE_SIZE):
        while True:
            try:
                await asyncio.to_thread(history.add, messages)
                break
            except HistoryError as error:
                if outbox.closed:
                    raise HistoryError(f"{error}; the last events were not stored") from None
                if not failing:
                    log.warning("%s; trying again", error)
                failing = True
                await asyncio.sleep(_RETRY_S)
        failing = False
        await asyncio.sleep(_WRITE_EVERY_S)


async def _expire(history: History) -> None:
    while True:
        await asyncio.sleep(_EXPIRE_EVERY_S)
        try:
            await asyncio.to_thread(history.expire)
        except HistoryError as error:
            log.warning("%s; old calls were not deleted", error)
