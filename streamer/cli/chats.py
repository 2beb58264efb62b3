"""Chat files: JSON lines or CSV, with a row for each turn."""

import threading
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from streamer.errors import InputError
from streamer.events import Event
from streamer.session.chat import Chat
from streamer.tables import column_name, read_table, read_text

_LINES, _TABLES = (".jsonl", ".ndjson"), (".csv", ".tsv")


class _Row(msgspec.Struct):
    call: str | int
    speaker: str | int
    text: str | int | float

    def __post_init__(self) -> None:
        self.call = unicodedata.normalize("NFC", str(self.call))


def is_chat(path: Path) -> bool:
    return path.suffix.lower() in _LINES + _TABLES


def play_chats(
    path: Path,
    open_chat: Callable[[str], Chat],
    complain: Callable[[InputError], None],
    stop: threading.Event,
) -> Iterator[tuple[list[Event], float]]:
    """Yield each row's events, with the share of the file that is done. Bad rows are left out."""
    rows = []
    for line, fields in _read(path):
        try:
            if isinstance(fields, str):
                fields = {
                    column_name(k): v for k, v in msgspec.json.decode(fields, type=dict).items()
                }
            rows.append((line, msgspec.convert(fields, _Row)))
        except (msgspec.DecodeError, RecursionError) as error:
            complain(InputError(f"{path}, line {line}: {error}"))
    if not rows:
        raise InputError(f"{path}: no row has a call, a speaker and a text")
    last_lines = {str(row.call): line for line, row in rows}
    chats: dict[str, Chat] = {}
    for index, (line, row) in enumerate(rows):
        if stop.is_set():
            yield [event for chat in chats.values() for event in chat.end("interrupted")], 1
            return
        name, events = str(row.call), []
        try:
            chats[name] = chats.get(name) or open_chat(name)
            events = chats[name].say(str(row.speaker), str(row.text))
        except InputError as error:
            complain(InputError(f"{path}, line {line}: {error}"))
        if line == last_lines[name] and name in chats:
            events += chats.pop(name).end()
        yield events, index / len(rows)


def _read(path: Path) -> Iterator[tuple[int, Any]]:
    if path.suffix.lower() in _TABLES:
        return read_table(path, _Row.__struct_fields__)
    return ((n, line) for n, line in enumerate(read_text(path).split("\n"), 1) if line.strip())
