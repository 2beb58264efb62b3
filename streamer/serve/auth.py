"""Who may connect: the Host and Origin checks, and tokens."""

import base64
import hmac
import time
from contextlib import suppress
from typing import Literal

from aiohttp import web

from streamer.serve.settings import Settings, is_loopback

Right = Literal["send", "watch"]
MAX_TOKEN_LIFE_S = 24 * 3600
_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Real-IP")


def sign_token(secret: str, call: str, seconds: float) -> str:
    """A JWT with the right of `secret`, for one call and a short time."""
    import jwt

    claims = {"call": call, "exp": int(time.time() + seconds)}
    return jwt.encode(claims, jwt.Key.from_secret(secret, "HS256"), "HS256")


def check_access(request: web.Request, settings: Settings, right: Right, call: str | None) -> None:
    """Raise the HTTP error that says why this request may not use `right` on `call`."""
    _check_origin(request, settings)
    if not settings.has_tokens:
        _check_local(request, settings)
        return
    secret = settings.send_token if right == "send" else settings.watch_token
    if not (token := _given_token(request)):
        raise web.HTTPUnauthorized(text="a token is needed", headers={"WWW-Authenticate": "Bearer"})
    if not secret or not _grants(token.encode(errors="replace"), secret, call):
        raise web.HTTPForbidden(text=f"the token is wrong or expired, or may not {right} this")


def check_unsigned(request: web.Request, settings: Settings, secrets: str) -> None:
    """A platform whose own secret is not set may connect only as a local program may."""
    if settings.has_tokens:
        raise web.HTTPForbidden(text=f"this server needs {secrets} before it takes these calls")
    check_access(request, settings, "send", None)


def _given_token(request: web.Request) -> str:
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip()
    if scheme.lower() == "basic" and "token" not in request.query:
        with suppress(ValueError):  # the user's name does not matter
            return base64.b64decode(credentials).decode().partition(":")[2]
    return request.query.get("token", "")


def _grants(token: bytes, secret: str, call: str | None) -> bool:
    if hmac.compare_digest(token, secret.encode()):
        return True
    import jwt

    try:
        key = jwt.Key.from_secret(secret, "HS256")
        claims = jwt.decode(token, key, ["HS256"], options={"require": ["exp", "call"]})
    except jwt.PyJWTError:
        return False
    return (
        call is not None
        and claims["call"] == call
        and int(claims["exp"]) <= time.time() + MAX_TOKEN_LIFE_S
    )


def _check_origin(request: web.Request, settings: Settings) -> None:
    """Browsers let any page open a websocket to any address, and say which page it was."""
    origin = request.headers.get("Origin")
    # No page has such an origin. Client libraries make one up, as mod_audio_stream's does.
    if origin is None or origin.startswith(("ws://", "wss://")):
        return
    own = (f"http://{request.host}", f"https://{request.host}")
    allowed = {name.lower().rstrip("/") for name in (*own, *settings.allow_origin)}
    if origin.lower() not in allowed:
        raise web.HTTPForbidden(text="pages of this origin are not allowed; see --allow-origin")


def _check_local(request: web.Request, settings: Settings) -> None:
    """With no tokens, trust rests on the client being on this machine.

    A foreign Host is a page whose name was rebound to loopback; a proxy relays anybody.
    """
    name = request.host.lower()
    name = name[1:].partition("]")[0] if name.startswith("[") else name.partition(":")[0]
    if not is_loopback(name) and name not in map(str.lower, settings.allow_host):
        raise web.HTTPForbidden(text="this host name is not allowed; see --allow-host")
    if any(header in request.headers for header in _PROXY_HEADERS):
        raise web.HTTPForbidden(text="a server behind a proxy needs tokens")
