"""A history file that is slow, locked or full: files wait for it, and a server keeps every call."""

import asyncio
import json
import resource
import subprocess
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stores import accounted_for, is_finished, locked, scripted_call, stored, until
from support import COMMAND, END, dial, fetch, of_type, read_all, started, wait_until

from streamer.cli.publishing import publish_all
from streamer.errors import HistoryError
from streamer.events import Alert, Hindsight
from streamer.serve import metrics
from streamer.serve.outlets import store as store_module
from streamer.serve.outlets import store_outbox, subscription
from streamer.serve.outlets.call_log import start_time
from streamer.serve.outlets.hub import Hub
from streamer.serve.outlets.startup import outlets
from streamer.serve.outlets.store_outbox import StoreOutbox
from streamer.serve.settings import Settings
from streamer.storage.history import EventRecord, History


@pytest.fixture
def store(tmp_path):
    return History(tmp_path / "calls.db", create=True).database.path


def metric(name):
    return metrics.REGISTRY.get_sample_value(name)


def test_a_file_s_call_is_stored_whole_with_its_hindsight_however_long_it_is(store):
    *events, end = scripted_call("long", 2 * subscription.QUEUE_SIZE)
    publish_all(iter([[*events, Hindsight(call="long", turns=[]), end]]), Settings(store=store))
    assert [event["seq"] for event in stored(store)["long"]] == [*range(1, end.seq + 1)]
    assert json.loads(History(store).hindsight(1))["type"] == "hindsight"


@pytest.mark.parametrize("retention_days", [None, 30])
def test_chats_wait_for_a_locked_file(store, monkeypatch, caplog, retention_days):
    monkeypatch.setattr(subscription, "QUEUE_SIZE", 20)
    monkeypatch.setattr(store_module, "SHUTDOWN_WAIT_S", 0)
    chats = iter([scripted_call(f"chat-{n}", 8) for n in range(6)])
    with ThreadPoolExecutor() as pool:
        with locked(store):
            settings = Settings(store=store, retention_days=retention_days)
            publishing = pool.submit(publish_all, chats, settings)
            wait_until(lambda: "database is locked" in caplog.text)
            assert chats.__length_hint__() >= 4
        publishing.result()
    assert [len(events) for events in stored(store).values()] == [10] * 6


def test_a_full_disk_fails_a_run_over_files(store, tmp_path):
    row = json.dumps({"call": "c", "speaker": "agent", "text": "word " * 2000})
    (tmp_path / "chat.jsonl").write_text(f"{row}\n" * 100)
    result = subprocess.run(
        [*COMMAND, tmp_path / "chat.jsonl", "--store", store],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)),
    )
    assert result.returncode == 1
    assert "were not stored" in result.stderr.splitlines()[-1]


async def test_a_server_drops_turns_during_a_long_lock_and_keeps_every_call(
    serve, store, monkeypatch, caplog
):
    monkeypatch.setattr(subscription, "QUEUE_SIZE", 50)
    server, lost_before = await serve(store=store), metric("erc_store_lost_events_total")
    who = {"speaker": "A", "role": None, "turns": [1], "time": 3}
    with locked(store):
        server.hub.publish(scripted_call("live", 40)[:-1])
        await until(lambda: metric("erc_store_failing") == 1)
        server.hub.publish(scripted_call("quiet", 40)[:-1])
        for n in range(30):
            *events, _, end = scripted_call(name := f"call-{n}", 200)
            alert = Alert(call=name, seq=201, rule="r", kind="emotion", state="raised", **who)
            server.hub.publish([*events, alert, end])
        assert metric("erc_store_backlog") < 41 + 50 + 3 * 32
    await until(lambda: metric("erc_store_backlog") == 0)

    calls = stored(store)
    assert accounted_for(calls.pop("live")) == accounted_for(calls.pop("quiet")) == 41
    assert [accounted_for(events) for events in calls.values()] == [202] * 30
    assert {(e[0]["type"], e[-1]["type"]) for e in calls.values()} == {("call_start", "call_end")}
    listed = json.loads((await fetch(server, "/v1/history?containing=call-"))[1])
    assert {(c["summary"]["duration"], c["alerts"], c["finished"]) for c in listed} == {
        (405, 1, True)
    }
    missed = sum(gap["events"] for each in stored(store).values() for gap in of_type("gap", each))
    assert metric("erc_store_lost_events_total") - lost_before == missed
    assert f"{missed} event(s) were dropped" in caplog.text
    assert metric("erc_store_failing") == 0


async def test_a_server_outlasts_a_full_disk(store):
    with started("serve", "--store", store) as server:
        limits = resource.prlimit(server.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (1, limits[1]))
        async with dial(server, "/v1/text?call=c") as chat:
            await chat.send(json.dumps({"type": "text", "speaker": "customer", "text": "hello"}))
            await chat.send(END)
            sent = await read_all(chat)
        assert "trying again" in await asyncio.to_thread(server.stderr.readline)
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, limits)
        await until(lambda: is_finished(store, "c"))
    assert stored(store) == {"c": sent}


async def test_a_lock_that_outlasts_the_server_is_an_error(store, monkeypatch):
    monkeypatch.setattr(store_module, "SHUTDOWN_WAIT_S", 0)
    hub = Hub()
    with locked(store), pytest.raises(HistoryError, match=r"locked; 5 event\(s\) were not stored"):
        async with outlets(hub, Settings(store=store)):
            hub.publish(scripted_call("c", 3))


def test_the_reserve_is_bounded_too_and_counts_the_calls_that_it_loses(monkeypatch, caplog):
    monkeypatch.setattr(subscription, "QUEUE_SIZE", 10)
    monkeypatch.setattr(store_outbox, "RESERVE_BYTES", 10_000)
    hub = Hub()
    with hub.attach(StoreOutbox()) as outbox:
        for n in range(500):
            hub.publish(scripted_call(f"call-{n}", 3))
        assert outbox.backlog < 60
        kept = []
        while outbox.backlog:
            kept += asyncio.run(outbox.take())
    assert outbox.lost_calls == 500 - sum(message.type == "call_end" for message in kept)
    assert "further ones are lost" in caplog.text


@given(st.lists(st.tuples(st.sampled_from("abc") | st.none(), st.integers(1, 12)), max_size=25))
def test_however_calls_and_writes_interleave_each_event_is_stored_or_counted(
    tmp_path_factory, steps
):
    path = tmp_path_factory.mktemp("interleaved") / "calls.db"
    history, hub = History(path, create=True), Hub()
    waiting = {name: scripted_call(name, 28) for name in "abc"}

    def write(most):
        batch = asyncio.run(outbox.take(most)) if outbox.backlog else []
        history.add(EventRecord(m.call, start_time(m.run), m.type, m.seq, m.text) for m in batch)

    with mock.patch.object(subscription, "QUEUE_SIZE", 6), hub.attach(StoreOutbox()) as outbox:
        for name, count in steps:
            if name is None:
                write(count)
            else:
                hub.publish(waiting[name][:count])
                del waiting[name][:count]
        while outbox.backlog:
            write(100)
    calls = stored(path)
    for name, left in waiting.items():
        events = calls.get(name, [])
        assert accounted_for(events) == 30 - len(left)
        assert not events or events[0]["type"] == "call_start"
        assert is_finished(path, name) == (not left)
