"""The history file's tables. A new file is made as version 1, and then migrated like an old one."""

import logging
import sqlite3

from streamer.storage.index import index_call, stale_calls

SCHEMA_VERSION = 2
APPLICATION_ID = int.from_bytes(b"erc1")
_SLOW_CALLS = 1000  # migrating more takes long enough to be worth a line

# `corrections`, `tombstones` and `confirmations` are made when first needed.
_VERSION_1 = f"""
CREATE TABLE calls (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- a call's name can come again; this cannot
    call TEXT NOT NULL,
    started REAL NOT NULL,  -- Unix time
    alerts INTEGER NOT NULL DEFAULT 0,
    summary TEXT  -- null until the call has ended
);
CREATE INDEX calls_by_name ON calls (call);
CREATE TABLE events (
    call_id INTEGER NOT NULL REFERENCES calls ON DELETE CASCADE,
    event TEXT NOT NULL
);
CREATE INDEX events_by_call ON events (call_id);
CREATE TABLE settings (key TEXT PRIMARY KEY, value);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = 1;
"""
_TO_VERSION_2 = (
    # A key is its text, case-folded.
    *(
        f"ALTER TABLE calls ADD COLUMN {name} TEXT NOT NULL DEFAULT ''"
        for name in ("call_key", "queue", "queue_key", "agent", "agent_key")
    ),
    "ALTER TABLE calls ADD COLUMN opening REAL",
    "ALTER TABLE calls ADD COLUMN closing REAL",
    "ALTER TABLE calls ADD COLUMN severity REAL NOT NULL DEFAULT 0",
    "ALTER TABLE calls ADD COLUMN stale INTEGER NOT NULL DEFAULT 1",
    # It has every column that a search reads, so that none reads the far larger table.
    """CREATE INDEX calls_by_start ON calls (
    started, id, call_key, queue_key, agent_key, queue, agent, alerts, opening, closing, severity
)""",
    "CREATE INDEX stale_calls ON calls (id) WHERE stale",
    """CREATE TABLE alerts (
    call_id INTEGER NOT NULL REFERENCES calls ON DELETE CASCADE,
    seq INTEGER NOT NULL,  -- of the event that raised it
    at REAL NOT NULL,  -- Unix time
    rule TEXT NOT NULL,  -- case-folded
    outcome TEXT,  -- 'real' or 'false', once it is closed
    actions TEXT NOT NULL DEFAULT '[]',
    PRIMARY KEY (call_id, seq)
) WITHOUT ROWID""",
    "CREATE VIRTUAL TABLE words USING fts5(said, tokenize = 'unicode61 remove_diacritics 2')",
    """CREATE TRIGGER forget_words AFTER DELETE ON calls
    BEGIN DELETE FROM words WHERE rowid = old.id; END""",
    "PRAGMA user_version = 2",
)

log = logging.getLogger(__name__)


def version(db: sqlite3.Connection) -> int:
    return db.execute("PRAGMA user_version").fetchone()[0]


def create(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("BEGIN IMMEDIATE")
    if not version(db):  # or else another process got the lock first
        for statement in _VERSION_1.split(";\n"):
            db.execute(statement)
    db.commit()


def migrate(db: sqlite3.Connection, name: str) -> None:
    """Call it in a transaction, so that a file is migrated wholly or not at all."""
    if version(db) != 1:  # another process got the lock first
        return
    for statement in _TO_VERSION_2:
        db.execute(statement)
    if len(calls := stale_calls(db)) > _SLOW_CALLS:
        log.info("%s: indexing its %d calls for search, once", name, len(calls))
    for call_id in calls:
        index_call(db, call_id)
