"""Stored events as JSON lines, or as CSV with a row for each turn or each call."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from datetime import datetime, tzinfo

from streamer.storage.history import History
from streamer.storage.index import parse_events
from streamer.storage.overview import Overview

FORMATS = {"jsonl": "application/jsonl", "csv": "text/csv", "calls": "text/csv"}
_FIELDS = ("call", "turn", "speaker", "role", "start", "end", "emotion", "confidence", "sentiment")
_LABELLED = ("call", "audio", "start", "end", "speaker", "label", "text", "channel", "role")
_PROSODY = ("pitch_hz", "loudness")
_REVISED = ("emotion", "confidence", "sentiment")
_TURN_COLUMNS = (
    *_FIELDS,
    *_PROSODY,
    *("text", "arousal", "language", "correction"),
    *(f"hindsight_{field}" for field in _REVISED),
)
CALL_COLUMNS = (
    *("call", "date", "queue", "agent", "seconds", "turns", "alerts", "rules"),
    *("opening_sentiment", "closing_sentiment", "worst_sentiment", "worst_emotion"),
    *("worst_turn", "worst_start", "file", "error"),
)
_UTF8_MARK = "\ufeff"  # which tells spreadsheets the encoding


def export(
    history: History, call_ids: Iterable[int], form: str, zone: tzinfo | None = None
) -> Iterator[str]:
    """JSON lines are the events as they were published; CSV adds what was learnt later."""
    if form == "jsonl":
        yield from (f"{event}\n" for call_id in call_ids for event in history.events(call_id))
        return
    if form == "calls":
        calls = filter(None, map(history.call, call_ids))
        yield from call_table(
            (Overview.of(c.call, c.started, parse_events(history.events(c.id))) for c in calls),
            zone,
        )
        return
    yield _UTF8_MARK + _row([*_TURN_COLUMNS])
    for call_id in call_ids:
        yield from _turn_rows(history, call_id)


def call_table(overviews: Iterable[Overview], zone: tzinfo | None = None) -> Iterator[str]:
    yield _UTF8_MARK + _row([*CALL_COLUMNS])
    for overview in overviews:
        yield _row([*map(call_row(overview, zone).get, CALL_COLUMNS)])


def call_row(overview: Overview, zone: tzinfo | None = None) -> dict[str, object]:
    """The cells that are known, by column. Sentiments are the customer's."""
    row: dict[str, object] = {key: overview.tag(key) for key in ("queue", "agent", "file")}
    row |= {
        "call": overview.call,
        "seconds": None if overview.chat else overview.summary.duration,
        "turns": sum(speaker.turns for speaker in overview.summary.speakers),
        "alerts": len(overview.alerts),
        "rules": "; ".join(dict.fromkeys(alert.rule for alert in overview.alerts)),
        "error": overview.error,
    }
    if overview.started is not None:
        row["date"] = f"{datetime.fromtimestamp(overview.started, zone):%Y-%m-%d %H:%M:%S}"
    if (customer := overview.customer) and (worst := customer.worst):
        row |= {
            "opening_sentiment": customer.opening_sentiment,
            "closing_sentiment": customer.closing_sentiment,
            "worst_sentiment": worst.sentiment,
            "worst_emotion": worst.emotion,
            "worst_turn": worst.turn,
            "worst_start": None if overview.chat else worst.start,
        }
    return row


def _turn_rows(history: History, call_id: int) -> Iterator[str]:
    corrections = history.corrections(call_id).get(call_id, {})
    hindsight = json.loads(history.hindsight(call_id) or "{}")
    revisions = {each["turn"]: each for each in hindsight.get("turns", ())}
    for turn in map(json.loads, history.events(call_id)):
        if turn["type"] == "turn":
            cells = turn | (turn["prosody"] or {}) | {"correction": corrections.get(turn["turn"])}
            cells |= {f"hindsight_{k}": v for k, v in revisions.get(turn["turn"], {}).items()}
            yield _row([*map(cells.get, _TURN_COLUMNS)])


def export_corrections(history: History, call_ids: Iterable[int]) -> Iterator[str]:
    """The CSV that `train` takes: every turn of each corrected call, labelled where corrected."""
    yield _UTF8_MARK + _row([*_LABELLED])
    names, corrected = set(), history.corrections()
    for call_id in sorted(corrected.keys() & call_ids):
        labels = corrected[call_id]
        turns = [e for e in map(json.loads, history.events(call_id)) if e["type"] == "turn"]
        if not turns:
            continue
        name = turns[0]["call"]
        name = f"{name} #{call_id}" if name in names else name  # an id can come again
        names.add(name)
        for turn in turns:
            own = {"call": name, "audio": None, "label": labels.get(turn["turn"])}
            yield _row([(turn | own)[column] for column in _LABELLED])


def _row(cells: list[object]) -> str:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_as_text, cells))
    return line.getvalue()


def _as_text(cell: object) -> object:
    """A spreadsheet would run a call id such as `=1+1` as a formula."""
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula else cell
