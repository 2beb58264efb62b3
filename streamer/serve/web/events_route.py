"""`/v1/events`: the websocket on which subscribers get events."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from aiohttp import WSCloseCode, web

from streamer.errors import InputError
from streamer.serve import metrics
from streamer.serve.outlets.call_log import Message, start_time
from streamer.serve.outlets.hub import Hub
from streamer.serve.outlets.subscription import Subscription
from streamer.serve.settings import Settings
from streamer.serve.sockets import hang_up, read_number, read_query, read_types
from streamer.serve.web.requests import check_socket_access, open_socket, read_flag, read_time
from streamer.session.conversation import check_call_id
from streamer.storage.alerts import ALERT_STATUS

_PING_EVERY_S, _HEARTBEAT_EVERY_S = 60.0, 1.0
_PARAMETERS = ("call", "since", "started", "recent", "types", "heartbeat", "feed")


class EventsRoute:
    def __init__(self, hub: Hub, settings: Settings) -> None:
        self._hub, self._settings = hub, settings
        self._subscribers = 0

    async def handle(self, request: web.Request) -> web.StreamResponse:
        check_socket_access(request, self._settings, "watch", request.query.get("call"))
        query = read_query(request, _PARAMETERS)
        call, types, heartbeat = query.get("call"), read_types(query), read_flag(query, "heartbeat")
        since, recent = read_number(query, "since"), read_number(query, "recent")
        started = read_time(query, "started")
        _check_start(call, since, recent)
        if feed := read_flag(query, "feed"):  # not for the holder of one call's token
            check_socket_access(request, self._settings, "watch", None)
        if self._subscribers >= self._settings.max_subscribers:
            raise web.HTTPServiceUnavailable(
                text=f"the server has {self._subscribers} subscribers, its limit"
            )

        socket = open_socket(request, heartbeat=_PING_EVERY_S, max_msg_size=4096)
        subscription = Subscription(types | {ALERT_STATUS} if feed else types)
        self._subscribers += 1
        try:
            with (
                self._hub.attach(subscription, call, since, started, present=recent is None),
                metrics.subscribers.track_inprogress(),
            ):
                # These do not go through the queue, which many calls' turns would overflow.
                first = [] if recent is None else self._hub.recap(call, recent, types)
                first += self._hub.alerts.messages(call) if feed else []
                await socket.prepare(request)
                await _serve(request, socket, subscription, first, heartbeat)
        finally:
            self._subscribers -= 1
        return socket


def _check_start(call: str | None, since: int | None, recent: int | None) -> None:
    if call is not None:
        check_call_id(call)
    elif since is not None:
        raise InputError("since needs call")
    if since is not None and recent is not None:
        raise InputError("give since or recent, not both")


async def _serve(
    request: web.Request,
    socket: web.WebSocketResponse,
    subscription: Subscription,
    first: list[Message],
    heartbeat: bool,
) -> None:
    encode = _stamped if heartbeat else lambda message: message.text
    sending = asyncio.create_task(_send(socket, first, subscription, encode))
    reading = asyncio.create_task(_answer_pings(socket))
    beating = asyncio.create_task(_beat(subscription)) if heartbeat else None
    try:
        await asyncio.wait((sending, reading), return_when=asyncio.FIRST_COMPLETED)
    finally:
        if beating:
            beating.cancel()
    subscription.close()
    await hang_up(request, socket, sending, WSCloseCode.GOING_AWAY)
    await reading


async def _send(
    socket: web.WebSocketResponse,
    first: list[Message],
    subscription: Subscription,
    encode: Callable[[Message], str],
) -> None:
    async def send_all(messages: Iterable[Message]) -> None:
        for message in messages:
            await socket.send_str(encode(message))

    with suppress(ConnectionError):
        await send_all(first)
        first.clear()  # or a deleted call's words would stay for as long as the socket
        while messages := await subscription.take():
            await send_all(messages)


async def _beat(subscription: Subscription) -> None:
    """A page cannot see pings. The first heartbeat also tells it that it has caught up."""
    while not subscription.closed:
        text = f'{{"v":1,"type":"heartbeat","at":{time.time():.3f}}}'
        subscription.put(Message("", "heartbeat", None, text))
        await asyncio.sleep(_HEARTBEAT_EVERY_S)


def _stamped(message: Message) -> str:
    """The event, with when its call began and when it was published."""
    if not message.at or not message.run:
        return message.text
    return f'{message.text[:-1]},"started":{start_time(message.run)!r},"at":{message.at:.3f}}}'


async def _answer_pings(socket: web.WebSocketResponse) -> None:
    async for _ in socket:
        pass
