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


def export(events: Iterable[str], form: str) -> Iterator[str]:
    if form == "jsonl":
        yield from (f"{event}\n" for event in events)
        return
    yield "\ufeff" + _row(
        [*_FIELDS, *_PROSODY, "text", "arousal"]
    )  # the mark tells spreadsheets that it is UTF-8
    for turn in map(json.loads, events):
        if turn["type"] == "turn":
            prosody = turn["prosody"] or {}
            cells = [*(turn[field] for field in _FIELDS), *map(prosody.get, _PROSODY)]
            yield _row([*cells, turn["text"], turn.get("arousal")])


def export_corrections(history: History, call: str | None = None) -> Iterator[str]:
    """The CSV that `train` takes: every turn of each corrected call, labelled where corrected."""
    yield "\ufeff" + _row([*_LABELLED])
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
