"""Post this node's alerts and call ends to webhooks, at least once each. Live audio never waits."""

import asyncio
import hashlib
import logging
import random
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import aiohttp
import msgspec

from streamer.errors import NetworkError
from streamer.events import Alert, CallEnd, from_json
from streamer.serve import metrics
from streamer.serve.outlets.call_log import CallLog, Message, Origin
from streamer.serve.outlets.hub import Hub
from streamer.serve.outlets.outbox import Outbox
from streamer.serve.outlets.subscription import CallFilter
from streamer.serve.outlets.webhook_body import gather_context, json_body
from streamer.serve.outlets.webhook_cards import slack_body, teams_body
from streamer.serve.outlets.webhook_client import (
    Endpoint,
    Failure,
    open_session,
    parse_endpoint,
    parse_secrets,
    post,
)
from streamer.serve.settings import Settings

STALL_S = 5.0  # how long files wait for a receiver that takes nothing, and an exit for any
FIRST_RETRY_S, LAST_RETRY_S, GIVE_UP_S = 0.5, 60.0, 600.0
_UNDER_WAY, _CONNECTIONS = 200, 8  # deliveries that are being tried, and requests at one time
_BODIES = {"json": json_body, "slack": slack_body, "teams": teams_body}

log = logging.getLogger(__name__)


class WebhookOutbox(Outbox):
    """One endpoint's queue. Each message's text is the body to post."""

    def __init__(self, hub: Hub, form: str, words: bool, link: Callable[[], str | None]) -> None:
        super().__init__(frozenset({"alert", "call_end"}), own_only=True, timeout_s=STALL_S)
        self._hub, self._form, self._words, self._link = hub, form, words, link
        self._raised: dict[str, list[str]] = {}  # each live call's rules

    def put(self, message: Message) -> None:
        event = from_json(message.text)
        assert isinstance(event, Alert | CallEnd)
        raised = self._raised.setdefault(event.call, [])
        if isinstance(event, CallEnd):
            del self._raised[event.call]
            if not raised and self._form != "json":  # people would mute a channel of calm calls
                return
        elif event.state == "raised" and event.rule not in raised:
            raised.append(event.rule)
        call_log = self._hub.find(event.call) or CallLog(event.call, Origin(None, message.run))
        context = gather_context(event, call_log, raised, self._link(), self._words)
        body = msgspec.json.encode(_BODIES[self._form](event, context))
        super().put(message._replace(text=body.decode()))

    async def next_message(self) -> Message:
        """Wait for a new one, however many are in flight."""
        while not self._queue:
            self._ready.clear()
            await self._ready.wait()
        self.in_flight.append(message := self._queue.popleft())
        return message

    def _overflow(self, oldest: Message) -> None:
        if not self.dropped:
            log.warning("a webhook is far behind, so its oldest deliveries are dropped")
        self.dropped += 1
        metrics.webhooks.labels("dropped").inc()

    def _without(self, matches: CallFilter, messages: Iterable[Message]) -> list[Message]:
        return [message for message in messages if not matches(message.call, message.run)]


class Sender:
    """Delivers an outbox. A call's messages keep their order, and hold up no other call's."""

    def __init__(
        self,
        outbox: WebhookOutbox,
        endpoint: Endpoint,
        keys: list[bytes],
        session: aiohttp.ClientSession,
    ) -> None:
        self.outbox, self.endpoint = outbox, endpoint
        self.failed, self.cause = 0, "no answer in time"
        self._keys, self._session = keys, session
        self._room, self._connections = map(asyncio.Semaphore, (_UNDER_WAY, _CONNECTIONS))
        self._latest: dict[str, asyncio.Task[None]] = {}  # by call
        self._paused_until = 0.0
        self._logged: set[str] = set()  # since the last success

    async def run(self) -> None:
        """Run until cancelled."""
        async with asyncio.TaskGroup() as group:
            while await self._room.acquire():
                message = await self.outbox.next_message()
                sending = self._send(message, self._latest.get(message.call))
                self._latest[message.call] = group.create_task(sending)

    async def _send(self, message: Message, earlier: asyncio.Task[None] | None) -> None:
        if earlier:
            await earlier
        await self._keep_trying(message)
        self.outbox.acknowledge(message)
        self._room.release()
        if self._latest[message.call] is asyncio.current_task():
            del self._latest[message.call]

    async def _keep_trying(self, message: Message) -> None:
        key = msgspec.json.encode((message.call, message.run, message.seq))
        identifier, body = f"msg_{hashlib.sha256(key).hexdigest()[:32]}", message.text.encode()
        wait_s, give_up_at = FIRST_RETRY_S, time.monotonic() + GIVE_UP_S
        while True:
            async with self._connections:
                await asyncio.sleep(self._paused_until - time.monotonic())
                if message not in self.outbox.in_flight:  # its call was deleted
                    return
                failure = await post(self._session, self.endpoint.url, identifier, body, self._keys)
            if not failure:
                self._note_success()
                return
            final = failure.final or time.monotonic() > give_up_at
            self._note_failure(failure, final)
            if final:
                return
            await asyncio.sleep(wait_s * random.uniform(0.5, 1))
            wait_s = min(2 * wait_s, LAST_RETRY_S)

    def _note_success(self) -> None:
        metrics.webhooks.labels("delivered").inc()
        if self._logged:
            log.info("%s is back", self.endpoint.name)
            self._logged.clear()

    def _note_failure(self, failure: Failure, final: bool) -> None:
        self.failed, self.cause = self.failed + final, failure.cause
        metrics.webhooks.labels("failed" if final else "retried").inc()
        resume_at = time.monotonic() + min(failure.retry_after_s, LAST_RETRY_S)
        self._paused_until = max(self._paused_until, resume_at)
        line = f"failed ({failure.cause}); {'a delivery is lost' if final else 'trying again'}"
        if line not in self._logged:
            self._logged.add(line)
            log.warning("%s %s", self.endpoint.name, line)


@asynccontextmanager
async def posting(
    hub: Hub, settings: Settings, own_dashboard: Callable[[], str | None], *, lossless: bool = False
) -> AsyncIterator[None]:
    """Post the hub's alerts and call ends. Raises at the end if some are still waiting.

    Those that were given up earlier are then an error too with `lossless`, and else a warning.
    """

    def dashboard() -> str | None:
        return settings.dashboard_url or own_dashboard()

    keys, senders = parse_secrets(settings.webhook_secret), []
    async with AsyncExitStack() as stack:
        for endpoint in dict.fromkeys(map(parse_endpoint, settings.webhook)):
            outbox = WebhookOutbox(hub, endpoint.form, bool(settings.words), dashboard)
            stack.enter_context(hub.attach(outbox))
            session = await stack.enter_async_context(open_session())
            senders.append(Sender(outbox, endpoint, keys, session))
        tasks = [asyncio.create_task(sender.run()) for sender in senders]
        try:
            yield
        finally:
            with suppress(TimeoutError):
                async with asyncio.timeout(STALL_S):
                    for sender in senders:
                        await sender.outbox.drain()
            for task in tasks:
                task.cancel()
                with suppress(asyncio.CancelledError):
                    await task
    losses = "; ".join(
        f"{count} delivery(s) never reached {sender.endpoint.name}: {sender.cause}"
        for sender in senders
        if (count := sender.outbox.backlog + sender.outbox.dropped + sender.failed)
    )
    if losses and (lossless or any(sender.outbox.backlog for sender in senders)):
        raise NetworkError(losses)
    if losses:
        log.warning("%s", losses)
