"""Scripted calls, and ways to look into a history file."""

import asyncio
import json
import sqlite3
import time
from contextlib import closing, contextmanager

from support import make_turn

from streamer.events import CallEnd, CallStart, Summary, to_json
from streamer.storage.history import EventRecord, History
from streamer.storage.search import Search


def scripted_call(call, turns, text="hello"):
    """A whole call in which one speaker has a turn of 1 s every 2 s."""
    return [
        CallStart(call=call, seq=1, rate=8000, parties=[], model="m", labels=[]),
        *(
            make_turn(n, "A", 2 * n, 2 * n + 1, "sad", call=call, seq=n + 1, text=text)
            for n in range(1, turns + 1)
        ),
        CallEnd(call=call, seq=turns + 2, summary=Summary(2 * turns + 5, 0, [])),
    ]


def records(events, days_ago=0):
    started = time.time() - days_ago * 86_400
    return [
        EventRecord(e.call, started, e.type, getattr(e, "seq", None), to_json(e)) for e in events
    ]


def sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


@contextmanager
def locked(path):
    with closing(sqlite3.connect(path, check_same_thread=False)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


def stored(path):
    """Each stored call's events, by its id, which must not come twice."""
    history = History(path)
    calls = history.calls()
    assert len({each.call for each in calls}) == len(calls)
    return {each.call: [*map(json.loads, history.events(each.id))] for each in calls}


def is_finished(path, call):
    return any(each.finished for each in History(path).calls(Search(call=call)))


def accounted_for(events):
    """How many events there were, given that each is there or is counted in a gap in its place."""
    position = 0
    for event in events:
        if event.get("lost") == "events":
            position += event["events"]
        elif event.get("seq"):
            position += 1
            assert event["seq"] == position
    return position


def on_disk(path):
    """The file and all that SQLite keeps beside it."""
    return b"".join(each.read_bytes() for each in path.parent.glob(f"{path.name}*"))


async def until(condition, seconds=40):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.05)
