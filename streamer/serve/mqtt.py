"""Publish events to an MQTT broker, at least once each. Audio never waits for the broker."""

import asyncio
import logging
import ssl
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import quote, unquote, urlsplit

import aiomqtt

from streamer.errors import InputError, NetworkError
from streamer.serve import metrics
from streamer.serve.hub import Hub, Message, Subscription
from streamer.serve.settings import Settings

STATUS_TOPIC = "erc/status"
FLUSH_S = 8.0  # how long the end of a run waits for the broker
_TIMEOUT_S, _KEEPALIVE_S = 5, 15
_FIRST_RETRY_S, _LAST_RETRY_S = 0.25, 4.0
_PORTS = {"mqtt": 1883, "mqtts": 8883}

log = logging.getLogger(__name__)
# A lost connection is reported once, below; the client would add a traceback for each try.
_quiet = logging.getLogger(f"{__name__}.client")
_quiet.disabled = True


def topic(message: Message) -> str:
    return f"erc/{quote(message.call, safe='')}/{message.type}"


class _Publisher:
    def __init__(self, settings: Settings) -> None:
        try:
            self._url = url = urlsplit(settings.mqtt or "")
            self._port = url.port or _PORTS[url.scheme]
            if url.scheme not in _PORTS or not url.hostname:
                raise ValueError
        except (KeyError, ValueError):
            raise InputError("--mqtt takes mqtt://[USER@]HOST[:PORT], or mqtts://") from None
        if settings.mqtt_ca and url.scheme != "mqtts":
            raise InputError("--mqtt-ca needs an mqtts:// address")
        self.name = f"the MQTT broker {url.hostname}:{self._port}"
        self._password = settings.mqtt_password or unquote(url.password or "") or None
        try:
            secure = url.scheme == "mqtts"
            self._tls = ssl.create_default_context(cafile=settings.mqtt_ca) if secure else None
        except OSError:
            raise InputError(f"{settings.mqtt_ca}: not a file of PEM certificates") from None
        # Reconnecting under one id ends the old session first, so its will cannot come late.
        self._identifier = f"erc-{uuid.uuid4().hex[:16]}"
        self.unconfirmed: list[Message] = []
        self.given_up = False

    async def run(self, outbox: Subscription) -> None:
        wait_s = _FIRST_RETRY_S
        while not self.given_up:
            try:
                async with self._client() as client:
                    await client.publish(STATUS_TOPIC, "online", qos=1, retain=True)
                    if wait_s > _FIRST_RETRY_S:
                        log.info("%s is back", self.name)
                    wait_s = _FIRST_RETRY_S
                    with metrics.mqtt_connected.track_inprogress():
                        await self._send_all(client, outbox)
                    await client.publish(STATUS_TOPIC, "offline", qos=1, retain=True)
                    return
            except* aiomqtt.MqttError as errors:
                if wait_s == _FIRST_RETRY_S:
                    log.warning("%s failed (%s); trying again", self.name, errors.exceptions[0])
            await asyncio.sleep(0 if self.given_up else wait_s)
            wait_s = min(2 * wait_s, _LAST_RETRY_S)

    def _client(self) -> aiomqtt.Client:
        return aiomqtt.Client(
            self._url.hostname or "",
            self._port,
            username=unquote(self._url.username or "") or None,
            password=self._password,
            identifier=self._identifier,
            tls_context=self._tls,
            will=aiomqtt.Will(STATUS_TOPIC, "offline", qos=1, retain=True),
            timeout=_TIMEOUT_S,
            keepalive=_KEEPALIVE_S,
            logger=_quiet,
        )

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
    publisher = _Publisher(settings)
    with hub.subscribe() as outbox:
        task = asyncio.create_task(publisher.run(outbox))
        try:
            yield
        finally:
            outbox.close()
            owed = outbox.backlog or publisher.unconfirmed
            await asyncio.wait([task], timeout=FLUSH_S if owed else 1)
            # Cancelling is not enough: a disconnect that fails would replace it with its own error.
            publisher.given_up = True
            task.cancel()
            await asyncio.wait([task])
        if unsent := outbox.backlog + len(publisher.unconfirmed):
            raise NetworkError(f"{unsent} event(s) never reached {publisher.name}")
