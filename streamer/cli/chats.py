"""Chat files: JSON lines or CSV, with a row for each turn."""

import threading
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

from streamer.cli.sources import CallIds
from streamer.errors import InputError
from streamer.events import Event
from streamer.session.call import Call
from streamer.session.chat import Chat
from streamer.session.conversation import check_call_id
from streamer.speakers.roles import ROLES
from streamer.tables import column_name, read_table, read_text

_LINES, _TABLES = (".jsonl", ".ndjson"), (".csv", ".tsv")
_REQUIRED = ("call", "speaker", "text")

Finish = Callable[[Call | Chat, str | None], list[Event]]  # ends one, perhaps with an error
Complain = Callable[[InputError], None]


class _Fields(msgspec.Struct):
    call: str | int
    speaker: str | int
    text: str | int | float
    role: str | None = None


class _Row(msgspec.Struct):
    line: int
    call: str
    speaker: str
    text: str
    role: str | None

    @property
    def party(self) -> tuple[str, str]:
        """The same for every row of one speaker in one call, however the name is written."""
        return self.call, unicodedata.normalize("NFC", self.speaker.strip()).lower()


def is_chat(path: Path) -> bool:
    return path.suffix.lower() in _LINES + _TABLES


def play_chats(
    path: Path,
    ids: CallIds,
    open_chat: Callable[[str], Chat],
    finish: Finish,
    complain: Complain,
    stop: threading.Event,
) -> Iterator[tuple[list[Event], float]]:
    """Yield each row's events, with the share of the file that is done. Bad rows are left out."""
    if not (rows := list(_read_rows(path, complain))):
        raise InputError(f"{path}: no row has a call, a speaker and a text")
    last_lines = {row.call: row.line for row in rows}
    names = dict(zip(last_lines, ids.claim([*last_lines]), strict=True))
    roles = _stated_roles(rows)
    chats: dict[str, Chat] = {}
    for index, row in enumerate(rows):
        if stop.is_set():
            yield [event for chat in chats.values() for event in finish(chat, "interrupted")], 1
            return
        events = []
        # A row with an unknown role is refused for it, even if its speaker has a known one.
        role = roles.get(row.party) if row.role in (None, *ROLES) else row.role
        try:
            chat = chats.get(row.call) or open_chat(names[row.call])
            events = chat.say(row.speaker, row.text, role=role)
            chats[row.call] = chat  # only now, so that bad rows alone make no call
        except InputError as error:
            complain(InputError(f"{path}, line {row.line}: {error}"))
        if row.line == last_lines[row.call] and row.call in chats:
            events += finish(chats.pop(row.call), None)
        yield events, index / len(rows)


def _stated_roles(rows: Iterable[_Row]) -> dict[tuple[str, str], str]:
    """Each party's role. Where rows disagree, staff must not be scored, so `agent` wins."""
    roles: dict[tuple[str, str], str] = {}
    for row in rows:
        if row.role and (row.role == "agent" or roles.get(row.party) not in ROLES):
            roles[row.party] = row.role
    return roles


def _read_rows(path: Path, complain: Complain) -> Iterator[_Row]:
    records: Iterable[tuple[int, str | dict[str, str]]] = (
        read_table(path, _REQUIRED, complain)
        if path.suffix.lower() in _TABLES
        else ((n, line) for n, line in enumerate(read_text(path).split("\n"), 1) if line.strip())
    )
    for line, record in records:
        try:
            keys = msgspec.json.decode(record, type=dict) if isinstance(record, str) else record
            fields = msgspec.convert({column_name(k): v for k, v in keys.items()}, _Fields)
            check_call_id(call := unicodedata.normalize("NFC", str(fields.call).strip()))
        except (msgspec.DecodeError, RecursionError, InputError) as error:
            complain(InputError(f"{path}, line {line}: {error}"))
            continue
        role = (fields.role or "").strip().lower() or None
        yield _Row(line, call, str(fields.speaker), str(fields.text), role)
