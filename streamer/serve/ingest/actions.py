"""What a protocol asks of the server. Audio is plain interleaved bytes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec

from streamer.audio.endpointer import Lost
from streamer.errors import InputError
from streamer.serve.engine.sessions import End

NEAR, FAR = 0, 1  # the platform's customer side, and its agent side
MAX_TEXT = 1 << 20  # characters

Message = TypeVar("Message")


class Open(NamedTuple):
    call: str | None
    rate: int
    encoding: str
    sides: tuple[int, ...]  # one for each channel; none for a mix of both
    attributes: Mapping[str, Any]  # from which `roles` and the metadata are taken
    leg: bool = False  # the other side comes on a connection of its own


class Reply(NamedTuple):
    text: str


Action = Open | bytes | Lost | Reply | End


class Platform(Protocol):
    def receive(self, message: bytes | str) -> Sequence[Action]:
        """Raises InputError on a message that it cannot go on from."""

    def finish(self, error: str | None) -> Sequence[Action]:
        """The connection is ending: give the audio still held, or a word to the platform."""


def parse(text: str, decoder: msgspec.json.Decoder[Message], platform: str) -> Message:
    """Errors quote no part of the message, which may hold phone numbers."""
    try:
        if len(text) <= MAX_TEXT:
            return decoder.decode(text)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        pass
    raise InputError(f"a message is not one of {platform}'s")
