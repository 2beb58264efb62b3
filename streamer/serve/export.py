"""Stored events as JSON lines, or their turns as CSV."""

import csv
import io
import json
from collections.abc import Iterable, Iterator

FORMATS = {"jsonl": "application/jsonl", "csv": "text/csv"}
_FIELDS = ("call", "turn", "speaker", "role", "start", "end", "emotion", "confidence", "sentiment")
_PROSODY = ("pitch_hz", "loudness")


def export(events: Iterable[str], form: str) -> Iterator[str]:
    if form == "jsonl":
        yield from (f"{event}\n" for event in events)
        return
    yield "\ufeff" + _row(
        [*_FIELDS, *_PROSODY, "text"]
    )  # the mark tells spreadsheets that it is UTF-8
    for turn in map(json.loads, events):
        if turn["type"] == "turn":
            prosody = turn["prosody"] or {}
            yield _row(
                [*(turn[field] for field in _FIELDS), *map(prosody.get, _PROSODY), turn["text"]]
            )


def _row(cells: list[object]) -> str:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_as_text, cells))
    return line.getvalue()


def _as_text(cell: object) -> object:
    """A spreadsheet would run a call id such as `=1+1` as a formula."""
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula else cell
