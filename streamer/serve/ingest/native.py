"""Our own protocols, `/v1/audio` and `/v1/text`. The address has opened the call already."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from streamer.audio.encodings import Encoding
from streamer.audio.frames import check_format
from streamer.errors import InputError
from streamer.serve.engine.sessions import End, Say
from streamer.serve.ingest.actions import Action, IngestProtocol, lower_keys
from streamer.session.utterances import check_length

_MAX_FRAME = 1 << 17  # characters


class _AudioFrame(msgspec.Struct):
    type: Literal["flush", "pause", "resume", "end"]


class _End(msgspec.Struct, tag="end"):
    pass


class _Text(msgspec.Struct, tag="text"):
    speaker: str
    text: str | None = None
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
    """With a `rate`, binary frames are the audio of the turn whose text frame comes next."""

    def __init__(self, rate: int | None, encoding: Encoding) -> None:
        if rate is not None:
            check_format(rate, 1)
        self._rate, self._encoding, self._audio = rate, encoding, bytearray()

    def receive(self, message: bytes | str) -> Sequence[Action]:
        width = self._encoding.dtype.itemsize
        if isinstance(message, bytes) and self._rate:
            self._audio += message
            check_length(len(self._audio) / width / self._rate)
            return []
        match _read(message, _Text | _End):
            case _Text(speaker, text, role) if self._audio and self._rate:
                audio, self._audio = self._audio, bytearray()
                if len(audio) % width:
                    raise InputError("a turn's audio ends in the middle of a sample")
                return [Say(speaker, text, role, self._encoding.decode(audio, 1), self._rate)]
            case _Text(speaker, text, role):
                return [Say(speaker, text, role)]
            case _End():
                return [End(None)]
        raise InputError(
            'a frame is {"type":"text","speaker":"...","text":"..."} or {"type":"end"}; '
            "for audio, the address needs a rate"
        )


def _read(message: bytes | str, kind: object) -> object:
    """None if it is not of that kind. A `Role` must not pass for a key that is to be ignored."""
    try:
        fields = msgspec.json.decode(message[:_MAX_FRAME], type=dict)
        return msgspec.convert(lower_keys(fields), kind)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return None
