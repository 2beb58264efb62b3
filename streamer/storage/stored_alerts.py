"""The history's alerts, with what supervisors did about them."""

import sqlite3
import time

import msgspec
from msgspec.structs import replace

from streamer.events import Alert, CallStart, Turn
from streamer.storage.alerts import Action, AlertStatus, quoted_turns, status_of
from streamer.storage.database import Database
from streamer.storage.index import fold, parse_events
from streamer.storage.retention import cutoff

_actions = msgspec.json.Decoder(list[Action])


def save_actions(db: sqlite3.Connection, status: AlertStatus) -> None:
    """Add its actions to those that are stored, unless its call is not."""
    query = "SELECT max(id) FROM calls WHERE call = ? AND started = ?"
    if (call_id := db.execute(query, (status.call, status.started)).fetchone()[0]) is None:
        return
    query = "SELECT actions FROM alerts WHERE call_id = ? AND seq = ?"
    if row := db.execute(query, (call_id, status.seq)).fetchone():
        status = status.with_actions(_actions.decode(row[0]))
    actions = msgspec.json.encode(status.actions).decode()
    db.execute(
        "REPLACE INTO alerts VALUES (?, ?, ?, ?, ?, ?)",
        (call_id, status.seq, status.at, fold(status.rule), status.outcome, actions),
    )


def alerts_of(database: Database, call_id: int) -> list[AlertStatus]:
    with database.connect() as db:
        return _read(db, call_id)


def latest_alerts(database: Database, within_s: float, most: int) -> list[AlertStatus]:
    """Oldest first."""
    with database.connect() as db:
        rows = db.execute(
            "SELECT call_id, seq FROM alerts WHERE at > ? ORDER BY at DESC LIMIT ?",
            (time.time() - within_s, most),
        )
        wanted = set(rows)
        found = [
            status
            for call_id in {call_id for call_id, _ in wanted}
            for status in _read(db, call_id)
            if (call_id, status.seq) in wanted
        ]
    return sorted(found, key=lambda status: status.at)


def _read(db: sqlite3.Connection, call_id: int) -> list[AlertStatus]:
    rows = db.execute(
        "SELECT seq, started, at, actions FROM alerts JOIN calls ON id = call_id "
        "WHERE id = ? AND started >= ?",
        (call_id, cutoff(db)),
    )
    stored = {seq: rest for seq, *rest in rows}
    texts = db.execute("SELECT event FROM events WHERE call_id = ? ORDER BY rowid", [call_id])
    start, turns, statuses = None, dict[int, Turn](), dict[int, AlertStatus]()
    raised: dict[tuple[str, str | None], int] = {}  # the seq of each alert that stands
    for event in parse_events(text for (text,) in texts):
        if isinstance(event, CallStart):
            start = event
        elif isinstance(event, Turn):
            turns[event.turn] = event
        elif isinstance(event, Alert) and event.seq in stored:
            started, at, actions = stored[event.seq]
            quoted = [turns[number] for number in quoted_turns(event) if number in turns]
            status = status_of(event, start, quoted, started, at)
            statuses[event.seq] = status.with_actions(_actions.decode(actions))
            raised[event.rule, event.speaker] = event.seq
        elif isinstance(event, Alert) and (seq := raised.pop((event.rule, event.speaker), None)):
            statuses[seq] = replace(statuses[seq], cleared=event.time)
    return [*statuses.values()]
