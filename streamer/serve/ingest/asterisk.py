"""Asterisk's chan_websocket: MEDIA_START, as JSON or plain text, then one mono signal."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from streamer.errors import InputError
from streamer.serve.ingest.actions import FAR, NEAR, Action, IngestProtocol, Open, lower_keys, parse

SUBPROTOCOL = "media"
_SIDES = {"customer": (NEAR,), "agent": (FAR,), "": ()}
_FORMATS = {"ulaw": (8000, "mulaw"), "alaw": (8000, "alaw"), "slin": (8000, "s16le")}
_FORMATS |= {f"slin{khz}": (1000 * khz, "s16le") for khz in (12, 16, 24, 32, 48, 96, 192)}
_FORMATS |= {"slin44": (44_100, "s16le")}


class _Control(msgspec.Struct):
    event: str = ""
    format: str = ""
    channel_id: str | None = None
    channel_variables: dict[str, Any] | None = None


_decoder = msgspec.json.Decoder(_Control)


class Asterisk(IngestProtocol):
    """Two connections with one `call`, and each its `role`, are the legs of a call."""

    def __init__(self, query: Mapping[str, str]) -> None:
        self._query = dict(query)
        if (role := query.get("role", "").lower()) not in _SIDES or (role and "call" not in query):
            raise InputError("a leg needs call=ID, and role=customer or role=agent")
        self._sides = _SIDES[role]
        self._opened = False

    def receive(self, message: bytes | str) -> Sequence[Action]:
        if isinstance(message, bytes):
            if not self._opened:
                raise InputError("audio came before MEDIA_START")
            return [message]
        control = _read(message)
        if control.event != "MEDIA_START" or self._opened:
            return []
        if control.format not in _FORMATS:
            raise InputError(f"the codec must be one of {', '.join(_FORMATS)}")
        self._opened = True
        call = self._query.get("call", control.channel_id)
        attributes = lower_keys(control.channel_variables, self._query)
        return [Open(call, *_FORMATS[control.format], self._sides, attributes, bool(self._sides))]


def _read(message: str) -> _Control:
    if message.startswith("{"):
        return parse(message, _decoder, "Asterisk")
    event, *pairs = message.split(maxsplit=32) or [""]
    fields = {key: value for key, _, value in (pair.partition(":") for pair in pairs)}
    return _Control(event, fields.get("format", ""), fields.get("channel_id"))
