"""Publish events to an MQTT broker, at least once each. Live audio never waits for the broker."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from urllib.parse import quote

import aiomqtt

from streamer.errors import NetworkError
from streamer.serve import metrics
from streamer.serve.outlets.broker import Broker
from streamer.serve.outlets.call_log import Message
from streamer.serve.outlets.hub import Hub
from streamer.serve.outlets.outbox import Outbox
from streamer.serve.outlets.subscription import DEFAULT_TYPES
from streamer.serve.settings import Settings

STALL_S = 8.0  # how long a file, or the end of a run, waits for a broker that takes nothing
_DISCONNECT_S = 1.0


def topic(message: Message) -> str:
    return f"erc/{quote(message.call, safe='')}/{message.type}"


@asynccontextmanager
async def publishing(
    hub: Hub, settings: Settings, *, lossless: bool = False
) -> AsyncIterator[None]:
    """Publish the hub's events. Raises at the end if some never reached the broker.

    Those that gave way to a gap count only with `lossless`.
    """
    broker = Broker(settings)
    status = (
        f"erc-nodes/{socket.gethostname()}:{settings.port}" if settings.cluster else "erc/status"
    )
    with hub.attach(Outbox(DEFAULT_TYPES, own_only=True, timeout_s=STALL_S)) as outbox:
        will = aiomqtt.Will(status, "offline", qos=1, retain=True)
        task = asyncio.create_task(broker.keep_connected(partial(_session, outbox, status), will))
        try:
            yield
        finally:
            outbox.close()
            await outbox.drain()
            await broker.disconnect(task, _DISCONNECT_S)
        if unsent := outbox.backlog + (outbox.dropped if lossless else 0):
            raise NetworkError(f"{unsent} event(s) never reached {broker.name}")


async def _session(outbox: Outbox, status_topic: str, client: aiomqtt.Client) -> None:
    """One connection's work: it returns once the outbox is closed and empty."""
    await client.publish(status_topic, "online", qos=1, retain=True)
    with metrics.mqtt_connected.track_inprogress():
        await _send_all(outbox, client)
    await client.publish(status_topic, "offline", qos=1, retain=True)


async def _send_all(outbox: Outbox, client: aiomqtt.Client) -> None:
    async def send(message: Message) -> None:
        await client.publish(topic(message), message.text, qos=1)
        outbox.acknowledge(message)

    async def raise_on_disconnect() -> None:
        # Nothing is subscribed to, so this only raises, as soon as the connection drops.
        await anext(client.messages)

    async with asyncio.TaskGroup() as group:
        watching = group.create_task(raise_on_disconnect())
        while await outbox.next_batch():
            await asyncio.wait([group.create_task(send(m)) for m in outbox.in_flight])
        watching.cancel()
