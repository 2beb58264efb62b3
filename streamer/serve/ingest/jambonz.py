"""jambonz's `listen` and FreeSWITCH's mod_audio_stream: one text frame, then 16-bit audio.

FreeSWITCH says nothing of its format, so the address's query, or its metadata, must.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from streamer.errors import InputError
from streamer.serve.ingest.actions import FAR, NEAR, Action, IngestProtocol, Open, lower_keys, parse

SUBPROTOCOLS = "audio.jambonz.org", "audio.drachtio.org"  # the second is mod_audio_fork's default
_SIDES = {"mono": (NEAR,), "stereo": (NEAR, FAR), "mixed": ()}
_decoder = msgspec.json.Decoder(dict[str, Any])


class _Format(msgspec.Struct, rename=lambda name: name.replace("_", "")):
    sample_rate: int
    mix_type: str
    call_sid: str | int | None = None
    parent_call_sid: str | int | None = None


class Jambonz(IngestProtocol):
    def __init__(self, query: Mapping[str, str]) -> None:
        self._query = dict(query)
        self._opened = False

    def receive(self, message: bytes | str) -> Sequence[Action]:
        if isinstance(message, bytes):
            return [message] if self._opened else [self._open({}), message]
        if self._opened:
            return []  # keypad digits, which may be a card number
        # FreeSWITCH passes on any text that the dialplan gave it.
        is_json = message.lstrip().startswith("{")
        return [self._open(parse(message, _decoder, "jambonz") if is_json else {})]

    def _open(self, described: dict[str, Any]) -> Open:
        attributes = lower_keys(self._query, described)
        try:
            given = msgspec.convert(attributes, _Format, strict=False)
            sides = _SIDES[given.mix_type.lower()]
        except (msgspec.ValidationError, KeyError):
            raise InputError(
                "the first message or the address needs a sampleRate, and a mixType of "
                + ", ".join(_SIDES)
            ) from None
        self._opened = True
        # Inside `dial`, the message describes the dialled leg, but the audio is its parent's.
        call = attributes.get("call", given.parent_call_sid or given.call_sid)
        if given.parent_call_sid:
            attributes["direction"] = self._query.get("direction")
        name = call and str(call)
        return Open(name, given.sample_rate, "s16le", sides, attributes, both_sides=not sides)
