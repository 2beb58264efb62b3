"""Asterisk's AudioSocket: packets over plain TCP, with nothing to name a call but a UUID.

Two UUIDs that differ only in ending `cccc` and `aaaa` are the customer's and the agent's legs.
"""

import struct
import uuid
from collections.abc import Sequence

from streamer.errors import InputError
from streamer.serve.engine.sessions import End
from streamer.serve.ingest.actions import FAR, NEAR, Action, Belong, IngestProtocol, Open

_HEADER = struct.Struct(">BH")
_HANG_UP, _UUID, _ERROR = 0x00, 0x01, 0xFF
_RATES = dict(
    enumerate((8000, 12_000, 16_000, 24_000, 32_000, 44_100, 48_000, 96_000, 192_000), 0x10)
)
_SIDES = {"cccc": (NEAR,), "aaaa": (FAR,)}


class AudioSocket(IngestProtocol):
    def __init__(self) -> None:
        self._buffer = bytearray()
        self._call = ""
        self._sides: tuple[int, ...] = ()
        self._rate = 0

    def receive(self, message: bytes | str) -> Sequence[Action]:
        """Take the stream, cut anywhere."""
        assert isinstance(message, bytes)
        self._buffer += message
        actions: list[Action] = []
        while len(self._buffer) >= _HEADER.size:
            kind, size = _HEADER.unpack_from(self._buffer)
            if len(self._buffer) < (end := _HEADER.size + size):
                break
            payload = bytes(self._buffer[_HEADER.size : end])
            del self._buffer[:end]
            try:
                actions += self._take(kind, payload)
            except InputError as error:  # the audio before it in this read is still good
                actions.append(End(str(error)))
        return actions

    def _take(self, kind: int, payload: bytes) -> list[Action]:
        if not self._call:
            if (kind, len(payload)) != (_UUID, 16):
                raise InputError("the first packet must be the call's UUID")
            name = str(uuid.UUID(bytes=payload))
            self._sides = _SIDES.get(name[-4:], ())
            self._call = name[:-4] + "cccc" if self._sides else name
            return [Belong(self._call)] if self._sides else []
        if kind in (_HANG_UP, _ERROR):
            return [End("Asterisk reported an error" if kind == _ERROR else None)]
        if kind in _RATES and not self._rate:
            self._rate, sides = _RATES[kind], self._sides
            return [Open(self._call, self._rate, "s16le", sides, {}, bool(sides)), payload]
        if kind in _RATES:
            if _RATES[kind] != self._rate:
                raise InputError("the audio's rate changed")
            return [payload]
        return []
