"""The columns and the full-text index that searches use. All of it follows from a call's events."""

import re
import sqlite3
import time
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from streamer.events import Event, Turn, from_json
from streamer.storage.overview import Overview

# Thai, kana and Han are written without spaces, so each character counts as a word.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")


def fold(text: str) -> str:
    """The same for a text in any letter case. SQLite's own functions know only ASCII."""
    return unicodedata.normalize("NFKC", text.encode(errors="replace").decode()).casefold().strip()


def searchable(text: str) -> str:
    return _UNSPACED.sub(r" \g<0> ", fold(text))


def parse_events(texts: Iterable[str]) -> Iterator[Event]:
    for text in texts:
        with suppress(msgspec.ValidationError):  # a type of event from a later release
            yield from_json(text)


def index_call(db: sqlite3.Connection, call_id: int) -> None:
    call, started = db.execute("SELECT call, started FROM calls WHERE id = ?", [call_id]).fetchone()
    rows = db.execute("SELECT event FROM events WHERE call_id = ? ORDER BY rowid", [call_id])
    events = [*parse_events(text for (text,) in rows)]
    overview = Overview.of(call, started, events)
    customer, queue, agent = overview.customer, overview.tag("queue"), overview.tag("agent")
    db.execute(
        "UPDATE calls SET call_key = ?, queue = ?, queue_key = ?, agent = ?, agent_key = ?, "
        "opening = ?, closing = ?, severity = ?, stale = 0 WHERE id = ?",
        (
            *(fold(call), queue, fold(queue), agent, fold(agent)),
            customer and customer.opening_sentiment,
            customer and customer.closing_sentiment,
            *(overview.severity, call_id),
        ),
    )
    now = time.time()  # a recording's clock runs ahead of the real one
    db.executemany(
        "INSERT OR IGNORE INTO alerts (call_id, seq, at, rule) VALUES (?, ?, ?, ?)",
        [(call_id, a.seq, min(now, started + a.time), fold(a.rule)) for a in overview.alerts],
    )
    # By speaker, so that a phrase is found though a pause or the other party cut it in two.
    turns = sorted((e for e in events if isinstance(e, Turn)), key=lambda turn: turn.speaker)
    if said := " ".join(turn.text for turn in turns if turn.text):
        db.execute("REPLACE INTO words (rowid, said) VALUES (?, ?)", (call_id, searchable(said)))


def stale_calls(db: sqlite3.Connection) -> list[int]:
    """Those with events that came after they were last indexed."""
    return [call_id for (call_id,) in db.execute("SELECT id FROM calls WHERE stale")]


def purge_words(db: sqlite3.Connection) -> None:
    """Rewrite the full-text index, which until then only marks a deleted call's words."""
    db.execute("INSERT INTO words (words) VALUES ('optimize')")
