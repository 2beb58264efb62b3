"""Genesys AudioHook, version 2: numbered JSON messages, between frames of interleaved mu-law."""

import re
from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from streamer.audio.vad_events import Lost
from streamer.errors import InputError
from streamer.serve.engine.sessions import End
from streamer.serve.ingest.actions import (
    FAR,
    NEAR,
    Action,
    IngestProtocol,
    Open,
    Reply,
    lower_keys,
    parse,
)

_RATE = 8000
_SIDES = {"external": NEAR, "internal": FAR}
_PROBE = "00000000-0000-0000-0000-000000000000"
_LEAST_LOSS_S = 0.01


class _Offer(msgspec.Struct):
    type: str = ""
    format: str = ""
    rate: int = 0
    channels: list[str] = []


class _Parameters(msgspec.Struct, rename="camel"):
    organization_id: str = ""
    conversation_id: str | None = None
    media: list[dict[str, Any]] = []
    custom_config: dict[str, Any] | None = None
    start: str = ""
    discarded: str = ""


class _Message(msgspec.Struct):
    version: Literal["2"]
    id: str
    type: str
    seq: int
    parameters: _Parameters


_decoder = msgspec.json.Decoder(_Message)


class AudioHook(IngestProtocol):
    def __init__(self, session: str | None = None, organisation: str | None = None) -> None:
        """The handshake's signed ids, which the messages must repeat."""
        self._session, self._organisation = session, organisation
        self._seq = self._client_seq = 0
        self._opened = self._leaving = False
        self._sides: list[int] = []
        self._rest = b""
        self._seconds = 0.0

    def receive(self, message: bytes | str) -> Sequence[Action]:
        if isinstance(message, bytes):
            return self._take_audio(message)
        parsed = parse(message, _decoder, "AudioHook")
        self._session = self._session or parsed.id
        if (parsed.id, parsed.seq) != (self._session, self._client_seq + 1):
            raise InputError("a message is of another session, or out of sequence")
        self._client_seq = parsed.seq
        match parsed.type:
            case "ping":
                return [self._reply("pong")]
            case "close":
                self._leaving = True
                return [self._reply("closed"), End(None)]
            case "open" if not self._leaving:
                return self._open(parsed.parameters)
            case "resumed" | "discarded" if self._sides:
                return self._skip(parsed.parameters)
        return []

    def finish(self, error: str | None) -> Sequence[Action]:
        if self._leaving or error is None:
            return []
        self._leaving, self._sides = True, []
        return [self._reply("disconnect", reason="error", info=error)]

    def _open(self, parameters: _Parameters) -> list[Action]:
        if self._opened or self._organisation not in (None, parameters.organization_id):
            raise InputError("a session opens once, for the organisation that signed it")
        self._opened = True
        offers = [(sides, offer) for offer in parameters.media if (sides := _sides(offer))]
        # Both sides if possible, or else the customer's.
        best = sorted(offers, key=lambda pair: (-len(pair[0]), min(pair[0])))[:1]
        opened = self._reply("opened", startPaused=False, media=[offer for _, offer in best])
        if parameters.conversation_id == _PROBE:
            return [opened]
        if not best:
            raise InputError("no audio was offered as PCMU at 8000 Hz")
        self._sides, attributes = best[0][0], lower_keys(parameters.custom_config)
        in_order = tuple(sorted(self._sides))
        call = parameters.conversation_id
        return [opened, Open(call, _RATE, "mulaw", in_order, attributes, sides_are_roles=True)]

    def _take_audio(self, data: bytes) -> list[Action]:
        if not self._opened and not self._leaving:
            raise InputError("audio came before the session was open")
        if not self._sides:
            return []
        audio = bytearray(self._rest + data)
        whole = len(audio) - len(audio) % len(self._sides)
        self._rest = bytes(audio[whole:])
        del audio[whole:]
        self._seconds += whole / len(self._sides) / _RATE
        if self._sides == [FAR, NEAR]:
            audio[::2], audio[1::2] = audio[1::2], audio[::2]
        return [bytes(audio)]

    def _skip(self, parameters: _Parameters) -> list[Action]:
        lost = _duration(parameters.start) + _duration(parameters.discarded) - self._seconds
        if lost < _LEAST_LOSS_S:
            return []
        self._seconds, self._rest = self._seconds + lost, b""
        return [Lost(lost)]

    def _reply(self, kind: str, **parameters: object) -> Reply:
        self._seq += 1
        envelope = {"version": "2", "id": self._session, "type": kind, "seq": self._seq}
        fields = {"clientseq": self._client_seq, "parameters": parameters}
        return Reply(msgspec.json.encode(envelope | fields).decode())


def _sides(offered: dict[str, Any]) -> list[int]:
    try:
        offer = msgspec.convert(offered, _Offer)
    except msgspec.ValidationError:
        return []
    sides = [_SIDES[channel] for channel in offer.channels if channel in _SIDES]
    usable = (offer.type, offer.format, offer.rate) == ("audio", "PCMU", _RATE)
    return sides if usable and len(set(sides)) == len(offer.channels) else []


def _duration(text: str) -> float:
    if not (match := re.fullmatch(r"PT([0-9]{1,6}(?:\.[0-9]{1,18})?)S", text)):
        raise InputError("a time is not of the form PT1.5S")
    return float(match[1])
