"""The messages that a cluster's nodes exchange. A node ignores fields that it does not know."""

import msgspec

from streamer.serve.outlets.call_log import Message
from streamer.serve.outlets.hub import Interest


class HeldCall(msgspec.Struct, array_like=True):
    """A heartbeat's entry for one call of the sender's."""

    call: str
    run: int
    seq: int
    ended_ago_s: float | None


class Envelope(
    msgspec.Struct,
    omit_defaults=True,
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


def pack(messages: list[Message]) -> list[tuple[int, str]]:
    """An envelope's `events`. A gap in the sender's own queue is left for the receiver to find."""
    return [(message.run, message.text) for message in messages if message.run]
