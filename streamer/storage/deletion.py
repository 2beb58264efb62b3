"""Deleting a call from the history file, and from the memory of every process that writes to it.

A deletion leaves a tombstone in the file. Writers store nothing that a tombstone covers, and each
confirms the tombstone once it has forgotten the call. A writer holds a lock file for as long as it
runs, which is how the deleting process knows whose confirmation to wait for.
"""

import glob
import hashlib
import math
import sqlite3
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from filelock import FileLock, Timeout

from streamer.errors import HistoryError
from streamer.storage.database import OWNER_ONLY, Database, has_table
from streamer.storage.index import purge_words
from streamer.storage.retention import DAY_S

_WAIT_S = 5.0  # for writers to confirm, and for readers to finish
_LOCK_INFIX = "-writer-"
_NEW_LOCK_S = 60.0  # a younger lock file that is free may be about to be locked
_TABLES = (
    """CREATE TABLE IF NOT EXISTS tombstones (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest TEXT NOT NULL,  -- of the call's name, which may itself be personal
    deleted REAL NOT NULL,  -- Unix time; it covers the calls that had begun by then
    unerased INTEGER NOT NULL  -- how many deleted calls may still have copies somewhere
)""",
    "CREATE INDEX IF NOT EXISTS tombstones_by_digest ON tombstones (digest)",
    """CREATE TABLE IF NOT EXISTS confirmations (
    tombstone INTEGER NOT NULL REFERENCES tombstones ON DELETE CASCADE,
    writer TEXT NOT NULL,
    PRIMARY KEY (tombstone, writer)
)""",
)

Deletions = Mapping[str, float]  # the time of the latest deletion, by the digest of a call's name


class Tombstone(NamedTuple):
    id: int
    digest: str
    deleted: float


def digest(call: str) -> str:
    return hashlib.sha256(call.encode()).hexdigest()[:32]


def covers(deletions: Deletions, call: str, started: float) -> bool:
    return started <= deletions.get(digest(call), -math.inf)


def is_deleted(db: sqlite3.Connection, call: str, started: float) -> bool:
    query = "SELECT 1 FROM tombstones WHERE digest = ? AND deleted >= ?"
    return has_table(db, "tombstones") and bool(
        db.execute(query, (digest(call), started)).fetchone()
    )


def delete_call(database: Database, call: str) -> int:
    """Delete every call with this name, and give their number.

    Raises `HistoryError` if a copy may remain. Calling it again then finishes the work.
    """
    tombstone, count = _delete_rows(database, call)
    obstacles = []
    if not _eventually(lambda: _confirmed_by_all(database, tombstone)):
        obstacles.append("a server's memory (the call is still live, or the server is stalled)")
    if count and (cause := _erase_copies(database)):
        obstacles.append(f"the file and its log ({cause})")
    if obstacles:
        raise HistoryError(
            f"{database.name}: {call!r} is no longer listed, but its text is not yet gone from "
            f"{' or '.join(obstacles)}; run this again later"
        )
    with database.transaction() as db:
        db.execute("UPDATE tombstones SET unerased = 0 WHERE digest = ?", (digest(call),))
    prune_tombstones(database)
    return count


def prune_tombstones(database: Database) -> None:
    """Remove those that are a day old, and that no running writer still needs."""
    with database.connect() as db:
        if not has_table(db, "tombstones"):
            return
        query = "SELECT id FROM tombstones WHERE deleted < ? AND NOT unerased"
        old = db.execute(query, (time.time() - DAY_S,)).fetchall()
    if finished := [row for row in old if _confirmed_by_all(database, row[0])]:
        with database.transaction() as db:
            db.executemany("DELETE FROM tombstones WHERE id = ?", finished)


class Writer:
    """One process's part in deletions, while it stores calls."""

    def __init__(self, database: Database) -> None:
        self._database, self._name = database, uuid.uuid4().hex

    @contextmanager
    def registered(self) -> Iterator[None]:
        """Hold the lock file. The system frees it if the process dies."""
        running_writers(self._database)  # for its tidying
        store = self._database.path
        path = store.with_name(f"{store.name}{_LOCK_INFIX}{self._name}")
        try:
            with FileLock(path, mode=OWNER_ONLY):
                yield
        finally:
            path.unlink(missing_ok=True)

    def unconfirmed(self) -> list[Tombstone]:
        """The tombstones that this writer has yet to act on, oldest first."""
        with self._database.connect() as db:
            if not has_table(db, "tombstones"):
                return []
            rows = db.execute(
                "SELECT id, digest, deleted FROM tombstones WHERE NOT EXISTS "
                "(SELECT 1 FROM confirmations WHERE tombstone = id AND writer = ?) "
                "ORDER BY deleted",
                (self._name,),
            )
            return [Tombstone(*row) for row in rows]

    def confirm(self, tombstones: Iterable[Tombstone]) -> None:
        with self._database.transaction() as db:
            db.executemany(
                "REPLACE INTO confirmations SELECT id, ? FROM tombstones WHERE id = ?",
                [(self._name, each.id) for each in tombstones],
            )


def _delete_rows(database: Database, call: str) -> tuple[int, int]:
    """Give the new tombstone's id, and how many calls of this name there are to erase."""
    with database.transaction() as db:
        for statement in _TABLES:
            db.execute(statement)
        # Another node's clock may be ahead of this one's.
        starts = db.execute("DELETE FROM calls WHERE call = ? RETURNING started", (call,))
        times = [started for (started,) in starts]
        # Even with no rows, since a writer may have the call queued.
        (tombstone,) = db.execute(
            "INSERT INTO tombstones VALUES (NULL, ?, ?, ?) RETURNING id",
            (digest(call), max([time.time(), *times]), len(times)),
        ).fetchone()
        query = "SELECT sum(unerased) FROM tombstones WHERE digest = ?"
        return tombstone, db.execute(query, (digest(call),)).fetchone()[0]


def _erase_copies(database: Database) -> str | None:
    """Give the reason, if it could not be done."""
    try:
        # The first time too, since a log that cannot be emptied would grow by the whole file.
        if _eventually(database.truncate_log):
            with database.transaction() as db:
                purge_words(db)
            database.vacuum()
            if _eventually(database.truncate_log):
                return None
    except HistoryError as error:
        return str(error).removeprefix(f"{database.name}: ")
    return "another program is reading it"


def _confirmed_by_all(database: Database, tombstone: int) -> bool:
    with database.connect() as db:
        rows = db.execute("SELECT writer FROM confirmations WHERE tombstone = ?", (tombstone,))
        return {writer for (writer,) in rows} >= running_writers(database)


def running_writers(database: Database) -> set[str]:
    """Their names. Lock files that dead processes left behind are removed."""
    prefix, running = database.path.name + _LOCK_INFIX, set()
    for path in database.path.parent.glob(glob.escape(prefix) + "*"):
        try:
            age_s = time.time() - path.stat().st_mtime
            with FileLock(path, timeout=0, mode=OWNER_ONLY):
                pass
            if age_s > _NEW_LOCK_S:
                path.unlink()
        except Timeout:
            running.add(path.name.removeprefix(prefix))
        except FileNotFoundError:
            pass  # its writer has just stopped
    return running


def _eventually(succeeds: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _WAIT_S
    while not succeeds():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
