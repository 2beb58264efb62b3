"""The messages that a cluster's nodes exchange.

Fields and event types may be added within a version, since a node passes over those that it does
not know. Any other change needs a new `VERSION`.
"""

import msgspec

from streamer.events import Event, Gap, from_json
from streamer.serve.outlets.call_log import Message
from streamer.serve.outlets.hub import Interest
from streamer.storage.alerts import AlertStatus

VERSION = 1  # also of a message that states none


class Header(msgspec.Struct):
    """What a message of any version has."""

    node: str
    v: int = VERSION


class _EventHeader(msgspec.Struct):
    call: str
    seq: int | None = None


class HeldCall(msgspec.Struct, array_like=True):
    """A heartbeat's entry for one call of the sender's."""

    call: str
    run: int
    seq: int
    ended_ago_s: float | None


class Envelope(
    msgspec.Struct,
    omit_defaults=True,
    tag_field="v",
    tag=VERSION,
    rename={"resent": "again", "resend": "wanted", "heartbeat": "roll"},
):
    """One MQTT message, to all nodes or to one."""

    node: str  # the sender
    events: list[tuple[int, str]] = []  # each with its call's run
    resent: bool = False  # they were asked for: whatever is missing before them is gone
    resend: dict[str, int] = {}  # calls to send again, after these seqs
    heartbeat: list[HeldCall] | None = None
    interests: list[Interest] | None = None  # all of the sender's; release 0.2 sends none
    deletions: dict[str, float] = {}  # recent ones from the sender's history file
    alerts: list[AlertStatus] = []  # to merge into the feed
    wants_alerts: bool = False  # the sender has just connected, and asks for all of them


def pack(messages: list[Message]) -> list[tuple[int, str]]:
    """An envelope's `events`. A gap in the sender's own queue is left for the receiver to find."""
    return [(message.run, message.text) for message in messages if message.run]


def unpack(text: str) -> Event | None:
    """One of an envelope's events. A gap keeps the number of one from a later release."""
    try:
        return from_json(text)
    except msgspec.ValidationError:
        header = msgspec.json.decode(text, type=_EventHeader)
        return (
            Gap(call=header.call, seq=header.seq, lost="events", events=1) if header.seq else None
        )
