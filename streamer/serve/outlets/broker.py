"""A connection to the MQTT broker, with reconnection and exponential back-off."""

import asyncio
import logging
import ssl
import uuid
from collections.abc import Awaitable, Callable
from urllib.parse import unquote, urlsplit

import aiomqtt

from streamer.errors import InputError
from streamer.serve.settings import Settings

_TIMEOUT_S, _KEEPALIVE_S = 5, 15
_FIRST_RETRY_S, _LAST_RETRY_S = 0.25, 4.0
_PORTS = {"mqtt": 1883, "mqtts": 8883}

log = logging.getLogger(__name__)
# A lost connection is reported once, below; the client would add a traceback for each try.
_silent_log = logging.getLogger(f"{__name__}.client")
_silent_log.disabled = True


class Broker:
    """The broker that the settings name. With `quiet`, it logs no failures."""

    def __init__(self, settings: Settings, *, quiet: bool = False) -> None:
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
        self._log = _silent_log if quiet else log
        self._stopped = False

    async def keep_connected(
        self, session: Callable[[aiomqtt.Client], Awaitable[None]], will: aiomqtt.Will
    ) -> None:
        """Run `session` on each new connection, until it returns."""
        wait_s = _FIRST_RETRY_S
        while not self._stopped:
            try:
                async with self._client(will) as client:
                    if wait_s > _FIRST_RETRY_S:
                        self._log.info("%s is back", self.name)
                    wait_s = _FIRST_RETRY_S
                    await session(client)
                    return
            except* aiomqtt.MqttError as errors:
                if wait_s == _FIRST_RETRY_S:
                    self._log.warning(
                        "%s failed (%s); trying again", self.name, errors.exceptions[0]
                    )
            await asyncio.sleep(0 if self._stopped else wait_s)
            wait_s = min(2 * wait_s, _LAST_RETRY_S)

    async def disconnect(self, connected: asyncio.Task[None], timeout_s: float) -> None:
        """Give the task that runs `keep_connected` time to finish, and then stop it."""
        await asyncio.wait([connected], timeout=timeout_s)
        # Cancelling is not enough: a disconnect that fails would replace it with its own error.
        self._stopped = True
        connected.cancel()
        await asyncio.wait([connected])

    def _client(self, will: aiomqtt.Will) -> aiomqtt.Client:
        return aiomqtt.Client(
            self._url.hostname or "",
            self._port,
            username=unquote(self._url.username or "") or None,
            password=self._password,
            identifier=self._identifier,
            tls_context=self._tls,
            will=will,
            timeout=_TIMEOUT_S,
            keepalive=_KEEPALIVE_S,
            logger=_silent_log,
        )
