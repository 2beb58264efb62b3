"""Past calls' events and corrections. Audio is never stored, and an expired call is never read."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from streamer.events import CallStart, Gap, Summary, SummarySoFar, to_json
from streamer.storage.alerts import ALERT_ACTIONS, AlertStatus
from streamer.storage.database import Database, has_table
from streamer.storage.deletion import delete_call, is_deleted
from streamer.storage.index import index_call, parse_events, stale_calls
from streamer.storage.retention import Retention, cutoff
from streamer.storage.search import Search
from streamer.storage.stored_alerts import save_actions
from streamer.storage.summary import SummaryBuilder

_EVERY_CALL = Search()
_INDEXED_AT = {"call_start", "alert", "call_end"}  # other events wait for the next of these
_CORRECTIONS = """
CREATE TABLE IF NOT EXISTS corrections (
    call_id INTEGER NOT NULL REFERENCES calls ON DELETE CASCADE,
    turn INTEGER NOT NULL,
    label TEXT NOT NULL,
    PRIMARY KEY (call_id, turn)
)
"""


class EventRecord(NamedTuple):
    """An event on its way into the file. `call` and `started` together identify its call."""

    call: str
    started: float  # Unix time
    type: str
    seq: int | None
    text: str  # its JSON; empty if the event was dropped, and only its number is known


class StoredCall(msgspec.Struct):
    """Until a call is `finished`, its summary is of the turns that are stored."""

    id: int
    call: str
    started: float
    alerts: int
    summary: dict[str, Any]
    finished: bool
    chat: bool  # it has no clock, so its seconds are only estimates of speaking time
    metadata: dict[str, str]
    opening: float | None  # the customer's sentiment
    closing: float | None


class History:
    """The calls in one history file. Any thread may call any method."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.database = Database(path, create=create)
        self.retention = Retention(self.database)

    def add(self, records: Iterable[EventRecord]) -> None:
        """Store all or nothing.

        A call's row is made at whichever of its events comes first. Events that are stored
        already are skipped, and a `gap` is stored for any whose numbers are passed over.
        """
        by_call: dict[tuple[str, float], list[EventRecord]] = defaultdict(list)
        statuses = []
        for record in records:
            if record.type == ALERT_ACTIONS:
                statuses.append(msgspec.json.decode(record.text, type=AlertStatus))
            else:
                by_call[record.call, record.started].append(record)
        with self.database.connect() as db:
            db.execute("BEGIN IMMEDIATE")
            for (call, started), own in by_call.items():
                if (call_id := _open_row(db, call, started)) is not None:
                    _append(db, call_id, own)
                    if any(record.type in _INDEXED_AT for record in own):
                        index_call(db, call_id)
                    else:
                        db.execute("UPDATE calls SET stale = 1 WHERE id = ?", [call_id])
            for status in statuses:
                save_actions(db, status)
            db.commit()
            db.execute("PRAGMA wal_checkpoint(PASSIVE)")  # so that the file is whole by itself

    def refresh_index(self) -> None:
        """Index the latest turns of the calls that have not ended, or never will."""
        with self.database.connect() as db:
            stale = stale_calls(db)
        for call_id in stale:
            with self.database.transaction() as db:
                if db.execute("SELECT 1 FROM calls WHERE id = ?", [call_id]).fetchone():
                    index_call(db, call_id)

    def find(self, search: Search) -> list[int]:
        """The ids of the calls that match."""
        with self.database.connect() as db:
            return search.find(db)

    def calls(
        self, search: Search = _EVERY_CALL, before: int | None = None, most: int = -1
    ) -> list[StoredCall]:
        """With `before`, those that follow the call with that id."""
        with self.database.connect() as db:
            found = (_stored_call(db, call_id) for call_id in search.find(db, before, most))
            return [call for call in found if call]

    def call(self, call_id: int) -> StoredCall | None:
        with self.database.connect() as db:
            return _stored_call(db, call_id)

    def events(self, call_id: int) -> list[str]:
        """The call as it was live. An unfinished one has a `summary` in place of its `call_end`."""
        with self.database.connect() as db:
            db.execute("BEGIN")  # one snapshot, in case the call ends meanwhile
            events = [*_read_events(db, call_id)]
            query = "SELECT call FROM calls WHERE id = ? AND summary IS NULL"
            unfinished = db.execute(query, (call_id,)).fetchone()
        if events and unfinished:
            events.append(to_json(SummarySoFar(call=unfinished[0], summary=_summarise(events))))
        return events

    def hindsight(self, call_id: int) -> str | None:
        """The call's `hindsight` event, if it has one."""
        with self.database.connect() as db:
            return next(_read_events(db, call_id, hindsight=True), None)

    def correct(self, call_id: int, turn: int, label: str) -> bool:
        """An empty label takes a correction back. False if there is no such scored turn."""
        with self.database.transaction() as db:
            scored = db.execute(
                "SELECT 1 FROM events JOIN calls ON id = call_id WHERE id = ? AND started >= ? "
                "AND json_extract(event, '$.turn') = ? "
                "AND json_extract(event, '$.emotion') IS NOT NULL",
                (call_id, cutoff(db), turn),
            ).fetchone()
            if scored:
                db.execute(_CORRECTIONS)
                db.execute("REPLACE INTO corrections VALUES (?, ?, ?)", (call_id, turn, label))
                db.execute("DELETE FROM corrections WHERE label = ''")
            return bool(scored)

    def corrections(self, call_id: int | None = None) -> dict[int, dict[int, str]]:
        """Labels by turn, for each call that has any."""
        found: dict[int, dict[int, str]] = {}
        with self.database.connect() as db:
            if has_table(db, "corrections"):
                rows = db.execute(
                    "SELECT id, turn, label FROM corrections JOIN calls ON id = call_id "
                    "WHERE id = coalesce(?, id) AND started >= ? ORDER BY id",
                    (call_id, cutoff(db)),
                )
                for call, turn, label in rows:
                    found.setdefault(call, {})[turn] = label
        return found

    def delete(self, call: str) -> int:
        """Delete every call with this name; give how many. Raises if a copy may remain."""
        return delete_call(self.database, call)


def _stored_call(db: sqlite3.Connection, call_id: int) -> StoredCall | None:
    row = db.execute(
        "SELECT call, started, alerts, summary, opening, closing FROM calls "
        "WHERE id = ? AND started >= ?",
        (call_id, cutoff(db)),
    ).fetchone()
    if not row:
        return None
    call, started, alerts, final, opening, closing = row
    summary = final or msgspec.json.encode(_summarise(_read_events(db, call_id)))
    first = next(parse_events(_read_events(db, call_id)), None)
    start = first if isinstance(first, CallStart) else None
    return StoredCall(
        *(call_id, call, started, alerts, msgspec.json.decode(summary)),
        finished=bool(final),
        chat=start is not None and start.rate is None,
        metadata=start.metadata if start else {},
        opening=opening,
        closing=closing,
    )


def _open_row(db: sqlite3.Connection, call: str, started: float) -> int | None:
    """The id of the call's row, made if need be; None if it is finished, deleted or expired."""
    query = "SELECT id, summary FROM calls WHERE call = ? AND started = ? ORDER BY id DESC"
    if row := db.execute(query, (call, started)).fetchone():
        return None if row[1] else row[0]
    if started < cutoff(db) or is_deleted(db, call, started):
        return None
    return db.execute("INSERT INTO calls (call, started) VALUES (?, ?)", (call, started)).lastrowid


def _append(db: sqlite3.Connection, call_id: int, records: list[EventRecord]) -> None:
    insert, last_seq = "INSERT INTO events VALUES (:id, :event)", _last_seq(db, call_id)
    for record in records:
        if record.seq is not None:
            # A node that resumes a call may not have seen its last events, and reuses numbers.
            if record.seq <= last_seq and record.type != "call_end":
                continue
            if (missed := record.seq - last_seq - bool(record.text)) > 0:
                gap = Gap(call=record.call, seq=None, lost="events", events=missed)
                db.execute(insert, {"id": call_id, "event": to_json(gap)})
            last_seq = record.seq
        if not record.text:
            continue
        db.execute(insert, row := {"id": call_id, "event": record.text})
        if record.type == "alert":
            count = "alerts = alerts + (json_extract(:event, '$.state') = 'raised')"
            db.execute(f"UPDATE calls SET {count} WHERE id = :id", row)
        elif record.type == "call_end":
            summary = "summary = json_extract(:event, '$.summary')"
            db.execute(f"UPDATE calls SET {summary} WHERE id = :id", row)
            return


def _last_seq(db: sqlite3.Connection, call_id: int) -> int:
    """The number of the call's last event that is stored, or counted in a `gap`."""
    rows = db.execute(
        "SELECT json_extract(event, '$.seq'), json_extract(event, '$.events') FROM events "
        "WHERE call_id = ? ORDER BY rowid DESC",
        (call_id,),
    )
    missed_since = 0
    for seq, missed in rows:
        if seq is not None:
            return seq + missed_since
        missed_since += missed or 0
    return missed_since


def _read_events(db: sqlite3.Connection, call_id: int, hindsight: bool = False) -> Iterator[str]:
    rows = db.execute(
        "SELECT event FROM events JOIN calls ON id = call_id WHERE id = ? AND started >= ? "
        "AND (json_extract(event, '$.type') = 'hindsight') = ? ORDER BY events.rowid",
        (call_id, cutoff(db), hindsight),
    )
    return (event for (event,) in rows)


def _summarise(events: Iterable[str]) -> Summary:
    builder = SummaryBuilder()
    for event in parse_events(events):
        builder.add(event)
    return builder.summary()
