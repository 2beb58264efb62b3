"""What the websocket routes share: reading a query, and sending a subscription."""

import asyncio
from collections.abc import Collection
from contextlib import suppress

from aiohttp import WSCloseCode, web

from streamer.errors import InputError
from streamer.events import TYPES
from streamer.serve.outlets.hub import DEFAULT_TYPES, Subscription

FAREWELL_S = 5.0  # how long a client gets to read its last events


def read_query(request: web.Request, known: Collection[str]) -> dict[str, str]:
    """A misspelt key is refused: `role=agent` must not lead to a scored agent."""
    query: dict[str, str] = {}
    for key, value in request.query.items():
        if key not in (*known, "token"):
            raise InputError(f"unknown parameter {key[:20]!r}; there are: {', '.join(known)}")
        if query.setdefault(key, value) != value:
            raise InputError(f"{key} is given twice")
    return query


def read_number(query: dict[str, str], key: str) -> int | None:
    if key not in query:
        return None
    if not (query[key].isascii() and query[key].isdecimal() and len(query[key]) < 19):
        raise InputError(f"{key} must be a whole number")
    return int(query[key])


def read_types(query: dict[str, str]) -> frozenset[str]:
    names = frozenset(name.strip().lower() for name in query.get("types", "").split(",")) - {""}
    if unknown := names - set(TYPES):
        raise InputError(f"unknown type {min(unknown)[:20]!r}; there are: {', '.join(TYPES)}")
    return names or DEFAULT_TYPES


async def forward(subscription: Subscription, socket: web.WebSocketResponse) -> None:
    """Send until the subscription closes or the client is gone."""
    with suppress(ConnectionError):
        while messages := await subscription.take():
            for message in messages:
                await socket.send_str(message.text)


async def close_with(socket: web.WebSocketResponse, code: WSCloseCode, reason: str) -> None:
    await socket.close(code=code, message=reason.encode("ascii", "replace")[:120])


async def hang_up(
    request: web.Request,
    socket: web.WebSocketResponse,
    sending: asyncio.Task[None],
    code: WSCloseCode,
    reason: str = "",
) -> None:
    """Close after the last events; a client that does not read them is cut off."""
    try:
        async with asyncio.timeout(FAREWELL_S):
            await sending
            await close_with(socket, code, reason)
    except TimeoutError:
        if request.transport:
            request.transport.abort()
