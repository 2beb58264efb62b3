"""A deleted or expired call is gone from the file, its log and the server's memory."""

import asyncio
import json
import os
import random
import signal
import sqlite3
import time
from contextlib import closing

import pytest
from stores import is_finished, on_disk, records, scripted_call, sql, stored, until
from support import END, ROOT, dial, fetch, of_type, read_all, read_to, run, started

from streamer.errors import HistoryError
from streamer.events import Hindsight
from streamer.serve.outlets.hub import Hub
from streamer.serve.outlets.startup import outlets
from streamer.serve.settings import Settings
from streamer.storage import deletion
from streamer.storage.history import History

SECRET = "my neighbour keeps ferrets"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "calls.db"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(deletion, "_WAIT_S", 1.0)


def replay(hub, call, since=0):
    with hub.subscribe(call, since=since) as subscription:
        subscription.close()
        return subscription


async def say(chat, text):
    await chat.send(json.dumps({"type": "text", "speaker": "customer", "text": text}))
    return await read_to("turn", chat)


def test_no_copy_is_left_where_sqlite_has_moved_rows(store):
    history, chance = History(store, create=True), random.Random(0)
    names = [f"caller-{n:02}" for n in range(30)]
    calls = [records(scripted_call(n, 100, n * chance.randrange(1, 40))) for n in names]
    for interleaved in zip(*calls, strict=True):
        history.add(chance.sample(interleaved, len(interleaved)))
    for name in chance.sample(names, len(names)):
        assert name.encode() in on_disk(store)
        assert history.delete(name) == 1
        assert name.encode() not in on_disk(store)


async def test_the_command_reaches_a_running_server_s_memory(serve, store):
    server = await serve(store=store)
    with server.hub.subscribe() as stalled:
        server.hub.publish([*scripted_call("c", 3, SECRET), *scripted_call("other", 3)])
        await until(lambda: is_finished(store, "other"))
        result = await asyncio.to_thread(run, "history", store, "--delete", "c")
        assert (result.returncode, result.stdout) == (0, "Deleted 1 call(s)\n")
        assert server.hub.find("c") is None
        assert [(m.type, SECRET in m.text) for m in await stalled.take() if m.call == "c"] == [
            (kind, False) for kind in ("call_start", "gap", "gap", "gap", "call_end")
        ]
    assert len(await replay(server.hub, "other").take()) == 5
    assert SECRET.encode() not in on_disk(store)

    server.hub.publish(scripted_call("c", 1))  # a later call with the same id is kept
    await until(lambda: is_finished(store, "c"))


def test_events_that_were_queued_are_not_stored_after_the_deletion(store):
    history = History(store, create=True)
    begun, unseen = (records(scripted_call(name, 3, SECRET)) for name in ("begun", "unseen"))
    history.add(begun[:2])
    assert [history.delete(name) for name in ("begun", "unseen")] == [1, 0]
    history.add([*begun[2:], *unseen])
    assert (history.calls(), SECRET.encode() in on_disk(store)) == ([], False)


async def test_a_live_call_is_not_yet_gone_until_it_ends(serve, store, impatient):
    server, history = await serve(store=store), History(store)
    async with dial(server, "/v1/text?call=c") as chat:
        await say(chat, SECRET)
        await until(history.calls)
        with pytest.raises(HistoryError, match="not yet gone from a server's memory"):
            await asyncio.to_thread(history.delete, "c")
        for since in (0, None):
            assert not any(SECRET in m.text for m in await replay(server.hub, "c", since).take())
        assert of_type("turn", await say(chat, SECRET))[0]["text"] == SECRET
        await chat.send(END)
        assert (await read_all(chat))[-1]["type"] == "call_end"
    assert await asyncio.to_thread(history.delete, "c") == 1
    assert (server.hub.find("c"), history.calls()) == (None, [])
    assert SECRET.encode() not in on_disk(store)


async def test_a_frozen_server_is_reported_and_a_dead_one_is_not_waited_for(store, impatient):
    with started("serve", "--store", store) as server:
        history = History(store)
        history.add(records(scripted_call("c", 1)))
        server.send_signal(signal.SIGSTOP)
        with pytest.raises(HistoryError, match="server is stalled"):
            history.delete("c")
    (lock,) = store.parent.glob("calls.db-writer-*")
    os.utime(lock, (0, 0))
    assert (history.delete("c"), lock.exists()) == (1, False)


def test_a_reader_that_holds_the_log_is_reported_and_a_second_run_finishes(store):
    History(store, create=True).add(records(scripted_call("c", 3, SECRET)))
    with closing(sqlite3.connect(store)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM events").fetchall()
        first = run("history", store, "--delete", "c")
        assert (first.returncode, first.stdout) == (1, "")
        assert "not yet gone from the file and its log (another program is" in first.stderr
        reader.rollback()
        assert run("history", store, "--delete", "c").stdout == "Deleted 1 call(s)\n"
        assert SECRET.encode() not in on_disk(store)


def test_a_tombstone_goes_after_a_day(store):
    history = History(store, create=True)
    history.delete("old")
    sql(store, "UPDATE tombstones SET deleted = deleted - 90000")
    history.delete("new")
    assert sql(store, "SELECT digest FROM tombstones") == [(deletion.digest("new"),)]


async def test_an_expired_call_is_not_listed_exported_or_served_before_the_sweep(serve, store):
    server, history = await serve(store=store, retention_days=30), History(store)
    for name, text in (("old", SECRET), ("new", "hello")):
        *events, end = scripted_call(name, 2, text)
        history.add(records([*events, Hindsight(call=name, turns=[]), end]))
    assert all(history.correct(call_id, 1, "angry") for call_id in (1, 2))
    sql(store, "UPDATE calls SET started = started - 31 * 86400 WHERE call = 'old'")

    assert [each["call"] for each in json.loads((await fetch(server, "/v1/history"))[1])] == ["new"]
    for path in ("", "?format=csv"):
        assert [(await fetch(server, f"/v1/history/{n}{path}"))[0] for n in (1, 2)] == [404, 200]
    assert (await fetch(server, "/v1/history/1/hindsight"))[1] == "null"
    assert (await fetch(server, "/v1/history/1/corrections"))[1] == "{}"
    assert (await fetch(server, "/v1/history/1/corrections/1?label=x", method="PUT"))[0] == 404
    outputs = [(await fetch(server, "/v1/corrections"))[1], run("history", store).stdout]
    for form in ("jsonl", "csv", "corrections"):
        outputs.append(run("history", store, "--export", form).stdout)
    assert [("old" in text, "new" in text) for text in outputs] == [(False, True)] * 5
    assert sql(store, "SELECT count(*) FROM calls") == [(2,)]


async def test_an_expired_call_is_not_replayed(store, monkeypatch):
    hub = Hub()
    async with outlets(hub, Settings(store=store, retention_days=1)):
        hub.publish(scripted_call("c", 2, SECRET))
        assert len(await replay(hub, "c").take()) == 4
        later = time.time() + 86_401
        monkeypatch.setattr(time, "time", lambda: later)
        assert await replay(hub, "c").take() == []


def test_a_sweep_erases_more_calls_than_fit_one_transaction(store):
    history = History(store, create=True)
    old = [event for n in range(250) for event in scripted_call(f"old-{n}", 1, SECRET)]
    history.add(records(old, days_ago=8) + records(scripted_call("new", 1), days_ago=6))
    history.retention.set_days(7)
    history.retention.sweep()
    assert ([*stored(store)], SECRET.encode() in on_disk(store)) == (["new"], False)


def test_retention_warns_a_day_before_it_first_deletes_corrections(store):
    def run_with(*options):
        result = run(ROOT / "examples" / "chat.jsonl", "--store", store, *options)
        kept = sql(store, "SELECT call FROM calls WHERE call IN ('plain', 'corrected')")
        return "also deletes corrections" in result.stderr, {name for (name,) in kept}

    history = History(store, create=True)
    history.add(records(scripted_call("corrected", 1) + scripted_call("plain", 1), days_ago=40))
    history.correct(1, 1, "angry")
    assert run_with("--retention-days", 30) == (True, {"corrected"})
    assert history.corrections() == {}
    assert run_with("--retention-days", 0) == (False, {"corrected"})
    assert history.corrections() == {1: {1: "angry"}}
    assert run_with("--retention-days", 30) == (True, {"corrected"})
    assert "also deletes corrections" in run("history", store).stderr
    sql(store, "UPDATE settings SET value = value - 90000 WHERE key = 'corrections_warned_at'")
    assert run_with() == (True, set())
    assert sql(store, "SELECT * FROM corrections") == []
