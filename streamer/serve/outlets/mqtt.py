"""Publish events to an MQTT broker, at least once each. Audio never waits for the broker."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import quote

import aiomqtt

from streamer.errors import NetworkError
from streamer.serve import metrics
from streamer.serve.outlets.broker import Broker
from streamer.serve.outlets.call_log import Message
from streamer.serve.outlets.hub import Hub, Subscription
from streamer.serve.settings import Settings

FLUSH_S = 8.0  # how long the end of a run waits for the broker


def topic(message: Message) -> str:
    return f"erc/{quote(message.call, safe='')}/{message.type}"


class _Publisher:
    def __init__(self, outbox: Subscription, status_topic: str) -> None:
        self._outbox, self._status_topic = outbox, status_topic
        self.unconfirmed: list[Message] = []

    async def converse(self, client: aiomqtt.Client) -> None:
        await client.publish(self._status_topic, "online", qos=1, retain=True)
        with metrics.mqtt_connected.track_inprogress():
            await self._send_all(client, self._outbox)
        await client.publish(self._status_topic, "offline", qos=1, retain=True)

    async def _send_all(self, client: aiomqtt.Client, outbox: Subscription) -> None:
        async def send(message: Message) -> None:
            await client.publish(topic(message), message.text, qos=1)
            self.unconfirmed.remove(message)

        async def notice_loss() -> None:
            # Nothing is subscribed to, so this only raises, as soon as the connection drops.
            await anext(client.messages)

        async with asyncio.TaskGroup() as group:
            watching = group.create_task(notice_loss())
            while True:
                self.unconfirmed = self.unconfirmed or await outbox.take()
                if not self.unconfirmed:
                    break
                await asyncio.wait([group.create_task(send(m)) for m in self.unconfirmed])
            watching.cancel()


@asynccontextmanager
async def publishing(hub: Hub, settings: Settings) -> AsyncIterator[None]:
    """Publish the hub's events. Raises at the end if some never reached the broker."""
    broker = Broker(settings)
    status = (
        f"erc-nodes/{socket.gethostname()}:{settings.port}" if settings.cluster else "erc/status"
    )
    with hub.subscribe(own_only=True) as outbox:
        publisher, will = _Publisher(outbox, status), aiomqtt.Will(status, "offline", 1, True)
        task = asyncio.create_task(broker.keep_connected(publisher.converse, will))
        try:
            yield
        finally:
            outbox.close()
            await broker.hang_up(task, FLUSH_S if outbox.backlog or publisher.unconfirmed else 1)
        if unsent := outbox.backlog + len(publisher.unconfirmed):
            raise NetworkError(f"{unsent} event(s) never reached {broker.name}")
