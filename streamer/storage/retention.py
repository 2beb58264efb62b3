"""The retention period, and the sweep that deletes expired calls."""

import logging
import math
import sqlite3
import time

from streamer.storage.database import Database, has_table
from streamer.storage.index import purge_words

DAY_S = 86_400
_GRACE_S = DAY_S  # from the first warning about corrections to the first deletion of any
_CALLS_AT_ONCE = 100  # in one transaction, so that a large sweep lets new events in
_VACUUM_BYTES = 64 << 20  # a larger file costs too much to rewrite at every sweep

log = logging.getLogger(__name__)


def cutoff(db: sqlite3.Connection) -> float:
    """The Unix time before which a call that began has expired."""
    return time.time() - _period_s(db)


class Retention:
    """The period belongs to the file, so that a run without the option changes nothing."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._warned = False

    def period_s(self) -> float:
        """Infinite if calls are kept for ever."""
        with self._database.connect() as db:
            return _period_s(db)

    def set_days(self, days: float) -> None:
        """0 keeps calls for ever."""
        with self._database.connect() as db:
            if _setting(db, "retention_days") != (days or None):
                db.execute("REPLACE INTO settings VALUES ('retention_days', ?)", (days or None,))
                db.execute("DELETE FROM settings WHERE key = 'corrections_warned_at'")

    def warn_of_corrections(self) -> bool:
        """Warn, once, if the period applies to any corrected call; say whether it does."""
        with self._database.connect() as db:
            days = _setting(db, "retention_days")
            if not days or not has_table(db, "corrections"):
                return False
            corrected, expired = db.execute(
                "SELECT count(*), count(*) FILTER (WHERE started < ?) FROM calls "
                "WHERE id IN (SELECT call_id FROM corrections)",
                (cutoff(db),),
            ).fetchone()
        if corrected and not self._warned:
            self._warned = True
            text = (
                f"{self._database.name}: the retention period of {days:g} day(s) also deletes "
                f"corrections, and {corrected} call(s) have some. "
                "Save them with `erc-stream history --export corrections`"
            )
            if expired:
                text += f"; {expired} have expired, so first set a longer --retention-days"
            log.warning("%s", text)
        return bool(corrected)

    def sweep(self) -> None:
        """Delete the expired calls. Corrected ones stay, hidden, for a day after the warning."""
        query = "SELECT id FROM calls WHERE started < ?"
        if self._corrections_are_protected():
            query += " AND id NOT IN (SELECT call_id FROM corrections)"
        with self._database.connect() as db:
            expired = db.execute(query, (cutoff(db),)).fetchall()
        for first in range(0, len(expired), _CALLS_AT_ONCE):
            with self._database.transaction() as db:
                db.executemany(
                    "DELETE FROM calls WHERE id = ?", expired[first : first + _CALLS_AT_ONCE]
                )
                db.execute("INSERT OR IGNORE INTO settings VALUES ('swept_at', ?)", [time.time()])
        small = self._database.path.stat().st_size <= _VACUUM_BYTES
        self._purge_words(after_s=0 if small else DAY_S)
        if expired and small:
            self._database.vacuum()
        self._database.truncate_log()  # if a reader is in the way, the next sweep does it

    def _purge_words(self, after_s: float) -> None:
        """`swept_at` is when the first call was deleted whose words the index still has."""
        with self._database.connect() as db:
            if (swept_at := _setting(db, "swept_at")) and time.time() - swept_at >= after_s:
                purge_words(db)
                db.execute("DELETE FROM settings WHERE key = 'swept_at'")

    def _corrections_are_protected(self) -> bool:
        if not self.warn_of_corrections():
            return False
        with self._database.connect() as db:
            if (warned_at := _setting(db, "corrections_warned_at")) is None:
                warned_at = time.time()
                db.execute("REPLACE INTO settings VALUES ('corrections_warned_at', ?)", [warned_at])
        return time.time() - warned_at < _GRACE_S


def _period_s(db: sqlite3.Connection) -> float:
    return DAY_S * (_setting(db, "retention_days") or math.inf)


def _setting(db: sqlite3.Connection, key: str) -> float | None:
    row = db.execute("SELECT value FROM settings WHERE key = ?", (key,)).fetchone()
    return row[0] if row else None
