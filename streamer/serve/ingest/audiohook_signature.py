"""The signature on an AudioHook handshake: HTTP message signatures with HMAC-SHA256."""

import base64
import hmac
import re
from collections.abc import Mapping

_NEEDED = {
    "@request-target",
    "@authority",
    "audiohook-organization-id",
    "audiohook-session-id",
    "audiohook-correlation-id",
    "x-api-key",
}
_AHEAD_S, _OLD_S = 3, 10
_LEAST_NONCE = 22


class Verifier:
    """It remembers each nonce for as long as its signature could be accepted."""

    def __init__(self, key: str, secret: bytes) -> None:
        self._key, self._secret = key, secret
        self._nonces: dict[str, float] = {}

    def problem(self, target: str, headers: Mapping[str, str], now: float) -> str | None:
        """Why the request is refused, if it is. `headers` must ignore letter case."""
        described = re.fullmatch(r"([\w-]+)=(\((.*?)\)(.*))", headers.get("Signature-Input", ""))
        if not described:
            return "the request is not signed"
        label, description, listed, rest = described.groups()
        names = re.findall(r'"([^"]*)"', listed)
        parameters = dict(re.findall(r';\s*(\w+)="?([^";]*)', rest))
        derived = {"@request-target": target, "@authority": headers.get("Host", "")}
        lines = [
            f'"{name}": {derived.get(name) or headers.get(name, "").strip()}' for name in names
        ]
        signed = "\n".join([*lines, f'"@signature-params": {description}'])
        digest = hmac.digest(self._secret, signed.encode(errors="replace"), "sha256")
        expected = f"{label}=:{base64.b64encode(digest).decode()}:".encode()
        if (
            not hmac.compare_digest(expected, headers.get("Signature", "").encode(errors="replace"))
            or not set(names) >= _NEEDED
            or {headers.get("X-API-KEY"), parameters.get("keyid")} != {self._key}
        ):
            return "the key or the signature is wrong"

        times = [parameters.get("created", ""), parameters.get("expires", "9" * 12)]
        if not all(re.fullmatch(r"[0-9]{1,12}", each) for each in times):
            return "the signature has no time"
        created, expires = map(int, times)
        if not now - _OLD_S <= created <= now + _AHEAD_S or expires + _AHEAD_S < now:
            return "the signature is too old, or the clocks differ"
        self._nonces = {nonce: at for nonce, at in self._nonces.items() if at >= now - _OLD_S}
        nonce = parameters.get("nonce", "")
        if len(nonce) < _LEAST_NONCE or nonce in self._nonces:
            return "the nonce is too short, or was used before"
        self._nonces[nonce] = created
        return None
