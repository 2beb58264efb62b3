"""Our own protocols, `/v1/audio` and `/v1/text`. The address has opened the call already."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from streamer.errors import InputError
from streamer.serve.engine.sessions import End, Say
from streamer.serve.ingest.actions import Action, IngestProtocol, lower_keys

_MAX_FRAME = 1 << 17  # characters


class _AudioFrame(msgspec.Struct):
    type: Literal["flush", "pause", "resume", "end"]


class _End(msgspec.Struct, tag="end"):
    pass


class _Text(msgspec.Struct, tag="text"):
    speaker: str
    text: str
    role: str | None = None


class NativeAudio(IngestProtocol):
    def receive(self, message: bytes | str) -> Sequence[Action]:
        if isinstance(message, bytes):
            return [message]
        if not isinstance(frame := _read(message, _AudioFrame), _AudioFrame):
            raise InputError(
                'the only text frames are {"type":"pause"}, "resume", "flush" and "end"; '
                "audio is binary"
            )
        return [End(None) if frame.type == "end" else frame.type]


class NativeText(IngestProtocol):
    def receive(self, message: bytes | str) -> Sequence[Action]:
        match _read(message, _Text | _End):
            case _Text(speaker, text, role):
                return [Say(speaker, text, role)]
            case _End():
                return [End(None)]
        raise InputError(
            'a frame is {"type":"text","speaker":"...","text":"..."} or {"type":"end"}'
        )


def _read(message: bytes | str, kind: object) -> object:
    """None if it is not of that kind. A `Role` must not pass for a key that is to be ignored."""
    try:
        fields = msgspec.json.decode(message[:_MAX_FRAME], type=dict)
        return msgspec.convert(lower_keys(fields), kind)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return None
