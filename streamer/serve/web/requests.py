"""What the routes for browsers share: refusals that a page can read, and query values."""

import math
from typing import Any

import msgspec
from aiohttp import web

from streamer.errors import InputError
from streamer.serve.auth import Right, check_access
from streamer.serve.settings import Settings

PRIVATE_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
# The origin is checked before the token, so a foreign page learns only that it is not allowed.
_READABLE = {"Access-Control-Allow-Origin": "*"}


def check_socket_access(
    request: web.Request, settings: Settings, right: Right, call: str | None
) -> None:
    """A page is not told why its websocket failed, so it asks the same address over HTTP."""
    try:
        check_access(request, settings, right, call)
    except web.HTTPException as refusal:
        refusal.headers.update(_READABLE)
        raise


def open_socket(request: web.Request, **options: Any) -> web.WebSocketResponse:
    """A websocket to `prepare`. A plain request that has come this far is answered with 426."""
    socket = web.WebSocketResponse(compress=False, **options)
    if not socket.can_prepare(request):
        raise web.HTTPUpgradeRequired(text="this path takes a websocket", headers=_READABLE)
    return socket


def json_answer(value: object, headers: dict[str, str] | None = None) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, content_type="application/json", headers=headers)


def read_flag(query: dict[str, str], key: str) -> bool:
    if (value := query.get(key, "0").lower()) not in ("0", "1", "false", "true"):
        raise InputError(f"{key} must be 0 or 1")
    return value in ("1", "true")


def read_time(query: dict[str, str], key: str) -> float | None:
    if key not in query:
        return None
    try:
        if math.isfinite(value := float(query[key])):
            return value
    except ValueError:
        pass
    raise InputError(f"{key} must be a Unix time")
