"""Stored events as JSON lines, or their turns as CSV."""

import csv
import io
import json
from collections.abc import Iterable, Iterator

from streamer.storage.history import History

FORMATS = {"jsonl": "application/jsonl", "csv": "text/csv"}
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
_UTF8_MARK = "\ufeff"  # which tells spreadsheets the encoding


def export(history: History, call_ids: Iterable[int], form: str) -> Iterator[str]:
    """JSON lines are the events as they were published; CSV adds what was learnt later."""
    if form == "jsonl":
        yield from (f"{event}\n" for call_id in call_ids for event in history.events(call_id))
        return
    yield _UTF8_MARK + _row([*_TURN_COLUMNS])
    for call_id in call_ids:
        yield from _turn_rows(history, call_id)


def _turn_rows(history: History, call_id: int) -> Iterator[str]:
    corrections = history.corrections(call_id).get(call_id, {})
    hindsight = json.loads(history.hindsight(call_id) or "{}")
    revisions = {each["turn"]: each for each in hindsight.get("turns", ())}
    for turn in map(json.loads, history.events(call_id)):
        if turn["type"] == "turn":
            cells = turn | (turn["prosody"] or {}) | {"correction": corrections.get(turn["turn"])}
            cells |= {f"hindsight_{k}": v for k, v in revisions.get(turn["turn"], {}).items()}
            yield _row([*map(cells.get, _TURN_COLUMNS)])


def export_corrections(history: History, call: str | None = None) -> Iterator[str]:
    """The CSV that `train` takes: every turn of each corrected call, labelled where corrected."""
    yield _UTF8_MARK + _row([*_LABELLED])
    names = set()
    for call_id, labels in history.corrections().items():
        turns = [e for e in map(json.loads, history.events(call_id)) if e["type"] == "turn"]
        if not turns or call not in (None, name := turns[0]["call"]):
            continue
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
