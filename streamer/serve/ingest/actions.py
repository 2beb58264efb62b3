"""What a protocol asks of the server. Audio is plain interleaved bytes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec

from streamer.errors import InputError
from streamer.serve.engine.sessions import End, Say
from streamer.session.call import Control

NEAR, FAR = 0, 1  # the tapped leg's own voice, and what it hears
MAX_TEXT = 1 << 20  # characters

Message = TypeVar("Message")


class Open(NamedTuple):
    """A phone call. The attributes' keys are in lower case."""

    call: str | None
    rate: int
    encoding: str
    sides: tuple[int, ...]  # one for each channel; none if the platform cannot tell them apart
    attributes: Mapping[str, Any]  # `roles`, `direction` and the metadata
    leg: bool = False  # the other side comes on a connection of its own
    sides_are_roles: bool = False  # the platform says that the near side is the customer
    both_sides: bool = False  # it says that the one channel is a mix of the two


class Belong(NamedTuple):
    """This connection is a leg of that call, though it cannot be opened until its audio comes."""

    call: str


class Reply(NamedTuple):
    text: str


Action = Open | Belong | bytes | Control | Say | Reply | End


class IngestProtocol(Protocol):
    def receive(self, message: bytes | str) -> Sequence[Action]:
        """Raises InputError on a message that it cannot go on from."""

    def finish(self, error: str | None) -> Sequence[Action]:
        """The connection is ending: give the audio still held, or a request to close."""
        return []


def lower_keys(*layers: Mapping[str, Any] | None) -> dict[str, Any]:
    """Senders spell keys in any letter case. A later layer wins."""
    return {key.lower(): value for layer in layers for key, value in (layer or {}).items()}


def parse(text: str, decoder: msgspec.json.Decoder[Message], platform: str) -> Message:
    """Errors quote no part of the message, which may hold phone numbers."""
    try:
        if len(text) <= MAX_TEXT:
            return decoder.decode(text)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        pass
    raise InputError(f"a message is not one of {platform}'s")
