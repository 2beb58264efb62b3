"""`/v1/events`: the websocket on which subscribers get events."""

import asyncio

from aiohttp import WSCloseCode, web

from streamer.errors import InputError
from streamer.serve import metrics
from streamer.serve.auth import check_access
from streamer.serve.outlets.hub import Hub
from streamer.serve.settings import Settings
from streamer.serve.sockets import forward, hang_up, read_number, read_query, read_types
from streamer.session.conversation import check_call_id

_HEARTBEAT_S = 60.0


class EventsRoute:
    def __init__(self, hub: Hub, settings: Settings) -> None:
        self._hub, self._settings = hub, settings
        self._subscribers = 0

    async def handle(self, request: web.Request) -> web.StreamResponse:
        check_access(request, self._settings, "watch", request.query.get("call"))
        query = read_query(request, ("call", "since", "types"))
        call, since, types = query.get("call"), read_number(query, "since"), read_types(query)
        if call is not None:
            check_call_id(call)
        elif since is not None:
            raise InputError("since needs call")
        if self._subscribers >= self._settings.max_subscribers:
            raise web.HTTPServiceUnavailable(
                text=f"the server has {self._subscribers} subscribers, its limit"
            )

        socket = web.WebSocketResponse(compress=False, heartbeat=_HEARTBEAT_S, max_msg_size=4096)
        self._subscribers += 1
        try:
            with (
                self._hub.subscribe(call, types, since) as subscription,
                metrics.subscribers.track_inprogress(),
            ):
                await socket.prepare(request)
                sending = asyncio.create_task(forward(subscription, socket.send_str))
                reading = asyncio.create_task(_answer_pings(socket))
                await asyncio.wait((sending, reading), return_when=asyncio.FIRST_COMPLETED)
                subscription.close()
                await hang_up(request, socket, sending, WSCloseCode.GOING_AWAY)
                await reading
        finally:
            self._subscribers -= 1
        return socket


async def _answer_pings(socket: web.WebSocketResponse) -> None:
    async for _ in socket:
        pass
