"""Past calls' events in SQLite. Audio is never stored. Any thread may call any method."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec

from streamer.errors import HistoryError
from streamer.serve.outlets.call_log import Message

SCHEMA_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"erc1")
_DAY_S = 86_400
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS calls (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- a call's name can come again; this cannot
    call TEXT NOT NULL,
    started REAL NOT NULL,  -- Unix time
    alerts INTEGER NOT NULL DEFAULT 0,
    summary TEXT  -- null until the call has ended
);
CREATE INDEX IF NOT EXISTS calls_by_name ON calls (call);
CREATE TABLE IF NOT EXISTS events (
    call_id INTEGER NOT NULL REFERENCES calls ON DELETE CASCADE,
    event TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS events_by_call ON events (call_id);
CREATE TABLE IF NOT EXISTS settings (key TEXT PRIMARY KEY, value);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""


# Made at the first correction, so that a file with none is as it always was.
_CORRECTIONS = """
CREATE TABLE IF NOT EXISTS corrections (
    call_id INTEGER NOT NULL REFERENCES calls ON DELETE CASCADE,
    turn INTEGER NOT NULL,
    label TEXT NOT NULL,
    PRIMARY KEY (call_id, turn)
)
"""


class StoredCall(msgspec.Struct):
    id: int
    call: str
    started: float
    alerts: int
    summary: dict[str, Any] | None


class History:
    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        self._open_calls: dict[str, int] = {}
        try:
            os.close(os.open(path, os.O_RDWR | os.O_CREAT if create else os.O_RDONLY, 0o600))
        except OSError as error:
            raise HistoryError(f"{path}: {str(error.strerror).lower()}") from None
        with self._connect() as db:
            if create and not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                db.execute("PRAGMA journal_mode = WAL")
                db.executescript(_SCHEMA)
            if db.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
                raise HistoryError(f"{path}: not an erc-stream history")
            if (version := db.execute("PRAGMA user_version").fetchone()[0]) != SCHEMA_VERSION:
                raise HistoryError(
                    f"{path}: its schema is version {version}; this release reads {SCHEMA_VERSION}"
                )

    def add(self, messages: Iterable[Message]) -> None:
        """Store all or nothing."""
        open_calls = dict(self._open_calls)
        with self._connect() as db:
            for message in messages:
                if message.type == "call_start":
                    insert = "INSERT INTO calls (call, started) VALUES (?, ?) RETURNING id"
                    (open_calls[message.call],) = db.execute(
                        insert, (message.call, time.time())
                    ).fetchone()
                row = {"id": open_calls.get(message.call), "event": message.text}
                # From `calls`, so that a call deleted while it is live stays deleted.
                db.execute("INSERT INTO events SELECT id, :event FROM calls WHERE id = :id", row)
                if message.type == "alert":
                    count = "alerts = alerts + (json_extract(:event, '$.state') = 'raised')"
                    db.execute(f"UPDATE calls SET {count} WHERE id = :id", row)
                elif message.type == "call_end":
                    summary = "summary = json_extract(:event, '$.summary')"
                    db.execute(
                        f"UPDATE calls SET {summary} WHERE id = :id",
                        row,
                    )
                    open_calls.pop(message.call, None)
        self._open_calls = open_calls

    def calls(
        self, *, containing: str = "", before: int | None = None, most: int = -1
    ) -> list[StoredCall]:
        """The newest first."""
        with self._connect() as db:
            rows = db.execute(
                "SELECT id, call, started, alerts, summary FROM calls "
                "WHERE instr(lower(call), lower(?)) AND id < coalesce(?, id + 1) "
                "ORDER BY id DESC LIMIT ?",
                (containing, before, most),
            )
            return [
                StoredCall(i, name, at, n, summary and msgspec.json.decode(summary))
                for i, name, at, n, summary in rows
            ]

    def events(self, call_id: int, *, hindsight: bool = False) -> list[str]:
        """The call as it was heard; or else its one `hindsight` event, if it has that."""
        with self._connect() as db:
            rows = db.execute(
                "SELECT event FROM events WHERE call_id = ? "
                "AND (json_extract(event, '$.type') = 'hindsight') = ? ORDER BY rowid",
                (call_id, hindsight),
            )
            return [event for (event,) in rows]

    def correct(self, call_id: int, turn: int, label: str) -> bool:
        """An empty label takes a correction back. False if there is no such scored turn."""
        row = {"id": call_id, "turn": turn, "label": label}
        with self._connect() as db:
            scored = db.execute(
                "SELECT 1 FROM events WHERE call_id = :id "
                "AND json_extract(event, '$.turn') = :turn "
                "AND json_extract(event, '$.emotion') IS NOT NULL",
                row,
            ).fetchone()
            if scored:
                db.execute(_CORRECTIONS)
                db.execute("REPLACE INTO corrections VALUES (:id, :turn, :label)", row)
                db.execute("DELETE FROM corrections WHERE label = ''")
            return bool(scored)

    def corrections(self, call_id: int | None = None) -> dict[int, dict[int, str]]:
        """Labels by turn, for each call that has any."""
        found: dict[int, dict[int, str]] = {}
        with self._connect() as db:
            if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'corrections'").fetchone():
                query = "SELECT * FROM corrections WHERE call_id = coalesce(?, call_id) ORDER BY 1"
                for call, turn, label in db.execute(query, (call_id,)):
                    found.setdefault(call, {})[turn] = label
        return found

    def delete(self, call: str) -> int:
        """Delete every call with this name; give how many there were."""
        return self._delete("call = ?", call)

    def keep_for(self, days: float) -> None:
        """The period belongs to the file, so that a run without the option changes nothing."""
        with self._connect() as db:
            db.execute("REPLACE INTO settings VALUES ('retention_days', nullif(?, 0))", (days,))

    def expire(self) -> int:
        days = "(SELECT value FROM settings WHERE key = 'retention_days')"
        return self._delete(f"started < ? - {_DAY_S} * {days}", time.time())

    def _delete(self, condition: str, value: object) -> int:
        with self._connect() as db:
            count = db.execute(f"DELETE FROM calls WHERE {condition}", (value,)).rowcount
            db.commit()
            if count:
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # the log has copies of the rows
            return count

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path)) as db, db:
                db.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
                yield db
        except sqlite3.Error as error:
            raise HistoryError(f"{self.path}: {error}") from None
