"""What the websocket routes share: reading a query, and sending a subscription."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress

from aiohttp import WSCloseCode, web

from streamer.errors import InputError
from streamer.events import TYPES
from streamer.serve.outlets.subscription import DEFAULT_TYPES, Subscription

CLOSE_TIMEOUT_S = 5.0  # how long a client gets to read its last events


def read_query(request: web.Request, known: Collection[str]) -> dict[str, str]:
    """Keys may have any letter case. A misspelt one is refused, lest an agent be scored."""
    spellings, query = {key.lower(): key for key in (*known, "token")}, dict[str, str]()
    for given, value in request.query.items():
        if not (key := spellings.get(given.lower())):
            raise InputError(f"unknown parameter {given[:20]!r}; there are: {', '.join(known)}")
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


async def forward(subscription: Subscription, send: Callable[[str], Awaitable[None]]) -> None:
    """Send until the subscription closes or the client is gone."""
    with suppress(ConnectionError):
        while messages := await subscription.take():
            for message in messages:
                await send(message.text)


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
        async with asyncio.timeout(CLOSE_TIMEOUT_S):
            await sending
            await close_with(socket, code, reason)
    except TimeoutError:
        if request.transport:
            request.transport.abort()
