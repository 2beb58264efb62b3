"""One attempt to post a webhook, with the headers of Standard Webhooks."""

import base64
import hmac
import os
import time
from typing import NamedTuple

import aiohttp
from yarl import URL

from streamer.errors import InputError

TIMEOUT_S = 15.0
_FORMS = ("json", "slack", "teams")
_DOMAINS = {
    "slack": (".hooks.slack.com", ".hooks.slack-gov.com"),
    "teams": (".api.powerplatform.com", ".logic.azure.com", ".webhook.office.com"),
}
_TRY_LATER = (408, 425, 429)


class Endpoint(NamedTuple):
    url: URL
    form: str

    @property
    def name(self) -> str:
        """For messages. The rest of the address may be its secret."""
        return f"the webhook at {self.url.host}:{self.url.port}"


class Failure(NamedTuple):
    cause: str
    final: bool = False
    retry_after_s: float = 0.0


def parse_endpoint(text: str) -> Endpoint:
    """The form goes by the host, unless the address states it, as in `slack+https://`."""
    form, _, rest = text.partition("+")
    stated = form.lower() in _FORMS
    try:
        url = URL(rest if stated else text)
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError
    except ValueError:
        raise InputError("--webhook takes an http:// or https:// address") from None
    known = (name for name, domains in _DOMAINS.items() if f".{url.host}".endswith(domains))
    return Endpoint(url, form.lower() if stated else next(known, "json"))


def parse_secrets(text: str | None) -> list[bytes]:
    """Several, with spaces between, let a receiver change over from one to the next."""
    encoded = [each.removeprefix("whsec_").rstrip("=") for each in (text or "").split()]
    try:
        keys = [base64.b64decode(each + "=" * (-len(each) % 4), validate=True) for each in encoded]
        if not all(keys):
            raise ValueError
    except ValueError:
        raise InputError(
            "ERC_WEBHOOK_SECRET is whsec_ and then base64, as from `openssl rand -base64 32`"
        ) from None
    return keys


def open_session() -> aiohttp.ClientSession:
    timeout = aiohttp.ClientTimeout(total=TIMEOUT_S)
    return aiohttp.ClientSession(timeout=timeout, cookie_jar=aiohttp.DummyCookieJar())


async def post(
    session: aiohttp.ClientSession, url: URL, identifier: str, body: bytes, keys: list[bytes]
) -> Failure | None:
    """Causes quote neither the address nor the answer, and libraries' errors may."""
    headers = {"Content-Type": "application/json"} | _headers(identifier, body, keys)
    try:
        async with session.post(url, data=body, headers=headers, allow_redirects=False) as response:
            status, wait = response.status, response.headers.get("Retry-After", "")
    except TimeoutError:
        return Failure("no answer in time")
    except aiohttp.ClientSSLError:
        return Failure("TLS failed, or its certificate is not trusted")
    except aiohttp.ClientConnectorDNSError:
        return Failure("its name was not found")
    except OSError as error:
        return Failure(os.strerror(error.errno).lower() if error.errno else "the connection failed")
    except (aiohttp.ClientError, ValueError):
        return Failure("no valid answer")
    if 200 <= status < 300:
        return None
    cause = f"status {status}" + (", and redirects are not followed" if status // 100 == 3 else "")
    final = status < 500 and status not in _TRY_LATER
    return Failure(cause, final, float(wait) if wait.isdecimal() else 0.0)


def _headers(identifier: str, body: bytes, keys: list[bytes]) -> dict[str, str]:
    headers = {"webhook-id": identifier, "webhook-timestamp": (now := str(int(time.time())))}
    if keys:
        digests = (
            hmac.digest(key, f"{identifier}.{now}.".encode() + body, "sha256") for key in keys
        )
        headers["webhook-signature"] = " ".join(
            f"v1,{base64.b64encode(d).decode()}" for d in digests
        )
    return headers
