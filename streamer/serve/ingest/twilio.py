"""Twilio Media Streams: JSON messages, with a mono track for each direction."""

import base64
import hmac
import re
from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from streamer.errors import InputError
from streamer.serve.engine.sessions import End
from streamer.serve.ingest.actions import FAR, NEAR, Action, IngestProtocol, Open, lower_keys, parse
from streamer.serve.ingest.tracks import Tracks

_RATE = 8000
_SIDES = {"inbound": NEAR, "outbound": FAR}
_MAX_MS = 7 * 24 * 3600 * 1000


class _Start(msgspec.Struct, rename="camel"):
    call_sid: str
    tracks: frozenset[Literal["inbound", "outbound"]]
    custom_parameters: dict[str, Any] | None = None


class _Media(msgspec.Struct, gc=False):
    track: str
    timestamp: int
    payload: bytes


class _Message(msgspec.Struct, gc=False):
    event: str
    start: _Start | None = None
    media: _Media | None = None


_decoder = msgspec.json.Decoder(_Message, strict=False)  # numbers come as strings


def is_signed(signature: str, token: str, address: str) -> bool:
    """Twilio may sign the address with or without a final slash, and with or without its port."""
    scheme, _, rest = address.rstrip("/").partition("://")
    host, slash, path = rest.partition("/")
    name = re.sub(r":[0-9]+$", "", host)
    hosts = name, f"{name}:443" if name == host else host
    forms = (f"{scheme}://{each}{slash}{path}{end}" for each in hosts for end in ("", "/"))
    digests = (hmac.digest(token.encode(), f.encode(errors="replace"), "sha1") for f in forms)
    given = signature.encode(errors="replace")
    return any(hmac.compare_digest(base64.b64encode(digest), given) for digest in digests)


class Twilio(IngestProtocol):
    def __init__(self) -> None:
        self._channels: dict[str, int] = {}
        self._tracks = Tracks(1, _RATE, "mulaw")
        self._first_ms: int | None = None

    def receive(self, message: bytes | str) -> Sequence[Action]:
        if isinstance(message, bytes):
            raise InputError("Twilio sends no binary frames")
        parsed = parse(message, _decoder, "Twilio")
        if media := parsed.media:
            if media.track not in self._channels or not 0 <= media.timestamp <= _MAX_MS:
                raise InputError("media came for a track or a time that the stream does not have")
            if self._first_ms is None:
                self._first_ms = media.timestamp
            at_s = (media.timestamp - self._first_ms) / 1000
            return self._tracks.add(self._channels[media.track], media.payload, at_s)
        if start := parsed.start:
            if self._channels or not start.tracks:
                raise InputError("a stream starts once, with one track or two")
            self._channels = {track: n for n, track in enumerate(sorted(start.tracks))}
            self._tracks = Tracks(len(self._channels), _RATE, "mulaw")
            sides = tuple(_SIDES[track] for track in self._channels)
            return [
                Open(start.call_sid, _RATE, "mulaw", sides, lower_keys(start.custom_parameters))
            ]
        return [End(None)] if parsed.event == "stop" else []

    def finish(self, error: str | None) -> Sequence[Action]:
        return self._tracks.flush()
