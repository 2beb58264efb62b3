"""A webhook's body: an `alert` or a `call_end`, with what a reader needs to act on it alone."""

from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import msgspec

from streamer.events import Alert, CallEnd, CallStart, Error, Turn, from_json
from streamer.serve.outlets.call_log import CallLog

_QUOTED_TURNS, _QUOTED_LENGTH = 5, 500  # the latest behind an alert, and characters of each


class Quote(msgspec.Struct):
    turn: int
    speaker: str
    role: str | None
    text: str


class Context(msgspec.Struct):
    """The fields that a body has besides those of its event."""

    timestamp: datetime
    queue: str | None
    agent: str | None
    metadata: dict[str, str]
    link: str | None
    words: list[Quote]
    alerts: list[str]  # the rules that the call has raised so far
    error: str | None  # why the call ended too soon


def gather_context(
    event: Alert | CallEnd, log: CallLog, raised: list[str], dashboard: str | None, words: bool
) -> Context:
    """Call it as the event is published, while the call's log ends with it."""
    starts = (from_json(each.text) for each in log.present(False) if each.type == "call_start")
    metadata = next((each.metadata for each in starts if isinstance(each, CallStart)), {})
    named = {key.lower(): value for key, value in metadata.items()}
    errors = (from_json(each.text) for each in log.recent if each.type == "error")
    return Context(
        timestamp=datetime.now(UTC),
        queue=named.get("queue"),
        agent=named.get("agent"),
        metadata=metadata,
        link=dashboard and _link(dashboard, event),
        words=_quotes(event, log) if words and isinstance(event, Alert) else [],
        alerts=raised,
        error=next((each.message for each in errors if isinstance(each, Error)), None),
    )


def json_body(event: Alert | CallEnd, context: Context) -> dict[str, Any]:
    return msgspec.to_builtins(event) | msgspec.to_builtins(context)


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def _link(dashboard: str, event: Alert | CallEnd) -> str:
    """To an alert's latest turn, or a call's worst."""
    if isinstance(event, Alert):
        turn = max(event.turns, default=None)
    else:
        moments = (speaker.worst for speaker in event.summary.speakers if speaker.worst)
        worst = min(moments, key=lambda moment: moment.sentiment, default=None)
        turn = worst.turn if worst else None
    address = f"{dashboard.rstrip('/')}/#call={quote(event.call, safe='', errors='replace')}"
    return f"{address}&turn={turn}" if turn else address


def _quotes(alert: Alert, log: CallLog) -> list[Quote]:
    wanted, quotes = sorted(alert.turns)[-_QUOTED_TURNS:], list[Quote]()
    turns = (from_json(each.text) for each in reversed(log.recent) if each.type == "turn")
    for turn in turns:
        assert isinstance(turn, Turn)
        if not wanted or turn.turn < wanted[0]:
            break
        if turn.turn in wanted and turn.text:
            text = shorten(turn.text, _QUOTED_LENGTH)
            quotes.insert(0, Quote(turn.turn, turn.speaker, turn.role, text))
    return quotes
