"""jambonz's `listen` and FreeSWITCH's mod_audio_stream: one text frame, then 16-bit audio.

FreeSWITCH says nothing of its format, so the address's query, or its metadata, must.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from streamer.errors import InputError
from streamer.serve.ingest.actions import FAR, NEAR, Action, Open, parse

SUBPROTOCOL = "audio.jambonz.org"
_SIDES = {"mono": (NEAR,), "stereo": (NEAR, FAR), "mixed": ()}
_decoder = msgspec.json.Decoder(dict[str, Any])


class _Format(msgspec.Struct, rename="camel"):
    sample_rate: int
    mix_type: str
    call_sid: str | int | None = None


class Jambonz:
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

    def finish(self, error: str | None) -> Sequence[Action]:
        return []

    def _open(self, described: dict[str, Any]) -> Open:
        attributes = self._query | described
        try:
            given = msgspec.convert(attributes, _Format, strict=False)
            sides = _SIDES[given.mix_type.lower()]
        except (msgspec.ValidationError, KeyError):
            raise InputError(
                "the first message or the address needs a sampleRate, and a mixType of "
                + ", ".join(_SIDES)
            ) from None
        self._opened = True
        call = attributes.get("call", given.call_sid)
        return Open(call and str(call), given.sample_rate, "s16le", sides, attributes)
