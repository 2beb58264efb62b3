"""The history's SQLite file: its version, its permissions and connections to it."""

import logging
import os
import sqlite3
import stat
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from streamer.errors import HistoryError
from streamer.storage import schema

BUSY_TIMEOUT_S = 5.0  # how long one statement waits for another program's lock
OWNER_ONLY = 0o600

log = logging.getLogger(__name__)


class HistoryLockedError(HistoryError):
    """Another program holds the history file's lock, so trying later may work."""


class Database:
    """A checked history file. Each use opens a connection of its own, so any thread may use it."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.name = str(path)  # as the user gave it
        self._mode = "rw"  # a file that was removed is not made anew
        try:
            if create and not path.exists():
                path.touch(OWNER_ONLY)
            self.path = path.resolve(strict=True)  # SQLite keeps its log beside a link's target
        except OSError as error:
            raise HistoryError(f"{path}: {str(error.strerror).lower()}") from None
        if not self.path.is_file():
            raise HistoryError(f"{path}: not a regular file")
        with self.connect() as db:
            if create and not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                schema.create(db)
            if db.execute("PRAGMA application_id").fetchone() != (schema.APPLICATION_ID,):
                raise HistoryError(f"{path}: not an erc-stream history")
            if not 1 <= (version := schema.version(db)) <= schema.SCHEMA_VERSION:
                raise HistoryError(
                    f"{path}: its schema is version {version}; "
                    f"this release reads up to {schema.SCHEMA_VERSION}"
                )
        self._make_private()
        if version < schema.SCHEMA_VERSION:
            self._migrate() if create or os.access(self.path, os.W_OK) else self._read_from_copy()

    @contextmanager
    def connect(self, timeout_s: float = BUSY_TIMEOUT_S) -> Iterator[sqlite3.Connection]:
        """A connection that commits at the end of the block, or rolls back after an error."""
        uri = f"{self.path.as_uri()}?mode={self._mode}"
        try:
            with closing(sqlite3.connect(uri, timeout_s, uri=True)) as db, db:
                db.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
                yield db
        except sqlite3.Error as error:
            # The low byte of an extended result code is the primary one.
            locked = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
            kind = HistoryLockedError if locked else HistoryError
            raise kind(f"{self.name}: {error}") from None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """A connection with the write lock, so that what it reads holds until it commits."""
        with self.connect() as db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def truncate_log(self) -> bool:
        """Empty the write-ahead log, which has old copies of rows. False if it is in use."""
        with self.connect(timeout_s=0.1) as db:  # writers wait for as long as this does
            busy, _, _ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            return not busy

    def vacuum(self) -> None:
        """Rewrite the file from its present rows.

        `secure_delete` overwrites a row where it is, but not the copies that SQLite left in
        other pages when it moved the row.
        """
        with self.connect() as db:
            db.execute("VACUUM")

    def _migrate(self) -> None:
        with self.transaction() as db:
            schema.migrate(db, self.name)

    def _read_from_copy(self) -> None:
        """An archive that cannot be written is migrated as a private copy, which is only read."""
        self._folder = tempfile.TemporaryDirectory(prefix="erc-")  # it lasts as long as this does
        copy = Path(self._folder.name, "history.db")
        with self.connect() as db, closing(sqlite3.connect(copy)) as target:
            db.backup(target)
        self.path = copy
        self._migrate()
        self._mode = "ro"

    def _make_private(self) -> None:
        for suffix in ("", "-wal", "-shm"):
            path = self.path.with_name(self.path.name + suffix)
            try:
                with suppress(FileNotFoundError):
                    if (mode := stat.S_IMODE(path.stat().st_mode)) & 0o077:
                        path.chmod(mode & OWNER_ONLY)
            except OSError as error:
                log.warning("%s cannot be made private: %s", path, str(error.strerror).lower())


def has_table(db: sqlite3.Connection, name: str) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchone())
