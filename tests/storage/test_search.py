"""Filters, the worst-first order, trends, and the migration that makes an old file searchable."""

import csv
import io
import json
import os
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest
from browsers import Script
from hypothesis import given
from hypothesis import strategies as st
from stores import on_disk, records, sql
from support import ROOT, fetch, make_turn, run

from streamer.errors import HistoryError
from streamer.storage import schema
from streamer.storage.history import History
from streamer.storage.overview import Overview
from streamer.storage.search import Search
from streamer.storage.trends import trends


def add(history, date, script):
    started = datetime.fromisoformat(date).timestamp()
    history.add(each._replace(started=started) for each in records(script.events))


def fill(path):
    history = History(path, create=True)
    angry = Script(None, "Ärger", queue="Billing", Agent="Desk É").say(
        "happy", "Die STRASSE, thank"
    )
    angry.say(None, "Yes?").say("angry", "you. 我要退款", times=5).alert(rule="Anger")
    add(history, "2026-03-29T21:30Z", angry.end())
    add(history, "2026-03-29T22:30Z", Script(None, "calm", queue="billing").say("happy").end())
    add(history, "2026-03-28T12:00Z", Script(None, "low", queue="sales").say("sad", "Refund").end())
    add(history, "2026-03-30T12:00Z", Script(None, "mute").end())
    return history


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return fill(tmp_path_factory.mktemp("search") / "calls.db")


def names(history, **filters):
    return [each.call for each in history.calls(Search.parse(filters))]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, "mute calm Ärger low"),
        ({"sort": "WORST"}, "Ärger low calm mute"),
        ({"containing": "äR"}, "Ärger"),
        ({"queue": "BILLING"}, "calm Ärger"),
        ({"queue": "(none)"}, "mute"),
        ({"agent": "desk é"}, "Ärger"),
        ({"alert": "any"}, "Ärger"),
        ({"alert": "none", "queue": "billing"}, "calm"),
        ({"alert": "open", "rule": "ANGER"}, "Ärger"),
        ({"alert": "real"}, ""),
        ({"said": "straße"}, "Ärger"),
        ({"said": "Thank you!"}, "Ärger"),
        ({"said": "退款"}, "Ärger"),
        ({"said": "ref"}, ""),
        ({"said": 'refund" OR "thank'}, ""),
        ({"from": "2026-03-29", "to": "2026-03-29", "tz": "UTC"}, "calm Ärger"),
        ({"from": "2026-03-29", "to": "2026-03-29", "tz": "Europe/Paris"}, "Ärger"),
        ({"from": "2026-03-29T22:00Z"}, "mute calm"),
    ],
)
def test_filters(history, filters, expected):
    assert names(history, **filters) == expected.split()


@given(st.text(max_size=30))
def test_any_text_is_only_text(history, text):
    for key in ("said", "containing", "queue", "rule"):
        assert set(names(history, **{key: text})) <= {"mute", "calm", "Ärger", "low"}


@pytest.mark.parametrize("sort", ["newest", "worst"])
def test_pages_follow_each_other(history, sort):
    first = history.calls(search := Search(sort=sort), most=2)
    assert first + history.calls(search, before=first[-1].id) == history.calls(search)


def test_trends_count_by_the_reader_s_days_and_by_queue(history):
    found = trends(history.database, Search.parse({"tz": "Europe/Paris"}))  # the 29th has 23 hours
    assert [(p.name, p.calls, p.alerted, p.opening, p.closing) for p in found.days] == [
        ("2026-03-28", 1, 0, -0.6, -0.6),
        ("2026-03-29", 1, 1, -0.6, -1),
        ("2026-03-30", 2, 0, 1, 1),
    ]
    assert [(p.name.lower(), p.calls, p.closing) for p in found.queues] == [
        ("billing", 2, 0),
        ("(none)", 1, None),
        ("sales", 1, -0.6),
    ]
    assert trends(history.database, Search(said="nothing")).days == []


def test_a_scored_agent_makes_no_call_worse():
    agent = make_turn(2, "C", 2, 4, "angry", role="agent")
    overview = Overview.of("c", None, [*Script(None, "c").say("happy").events, agent])
    assert (overview.customer.speaker, overview.severity) == ("A", -1)


async def test_the_api_the_exports_and_the_command_share_the_filters(serve, tmp_path):
    fill(store := tmp_path / "calls.db")
    server, query = await serve(store=store), "queue=billing&sort=worst"
    listed = json.loads((await fetch(server, f"/v1/history?{query}"))[1])
    assert [each["call"] for each in listed] == ["Ärger", "calm"]
    text = (await fetch(server, f"/v1/history/export?{query}&format=calls"))[1]
    rows = [*csv.DictReader(io.StringIO(text.removeprefix("\ufeff")))]
    assert [(row["call"], row["rules"]) for row in rows] == [("Ärger", "Anger"), ("calm", "")]
    printed = run("history", store, "--queue", "BILLING", "--sort", "worst", "--export", "calls")
    assert printed.stdout.splitlines() == text.splitlines()
    for bad in ("from=yesterday", "to=9999-12-31", "tz=../x", "alert=some", "sort=best"):
        status, reason = await fetch(server, f"/v1/history?{bad}")
        assert (status, reason.split()[0]) == (400, bad.split("=")[0])


def test_a_call_that_was_cut_off_is_found_by_its_last_words(tmp_path):
    history, call = History(tmp_path / "calls.db", create=True), Script(None, "c")
    add(history, "2026-01-01", call)
    add(history, "2026-01-01", call.say("sad", "Goodbye"))
    history.refresh_index()
    assert names(history, said="goodbye") == ["c"]


@pytest.mark.parametrize("how", ["delete", "expire"])
def test_a_removed_call_s_words_leave_the_index(tmp_path, how):
    history = History(store := tmp_path / "calls.db", create=True)
    add(history, "2020-01-01", Script(None, "c").say("sad", "XYLOPHONIST").end())
    history.add(records(Script(None, "kept").say("sad", "hello").end().events))
    assert b"xylophonist" in on_disk(store)
    if how == "delete":
        history.delete("c")
    else:
        history.retention.set_days(1)
        history.retention.sweep()
    assert b"ylophonist" not in on_disk(store).lower()
    assert names(history, said="hello") == ["kept"]


@pytest.fixture
def old(tmp_path):
    """A file of schema 1, with a second call that has words, a queue, an alert and a correction."""
    call = Script(None, "old", queue="Billing").say("angry", "A Refund, now").alert().end()
    with closing(sqlite3.connect(path := tmp_path / "old.db")) as db, db:
        db.executescript((ROOT / "tests" / "history-1.sql").read_text())
        summary = json.dumps(json.loads(records(call.events)[-1].text)["summary"])
        db.execute("INSERT INTO calls VALUES (2, 'old', 1.7e9, 1, ?)", [summary])
        db.executemany("INSERT INTO events VALUES (2, ?)", [[r.text] for r in records(call.events)])
        db.execute("CREATE TABLE corrections (call_id, turn, label)")
        db.execute("INSERT INTO corrections VALUES (2, 1, 'fed up')")
    return path


@pytest.mark.parametrize("writable", [True, False])
def test_schema_1_is_migrated_whole_and_becomes_searchable(old, writable, monkeypatch):
    events = sql(old, "SELECT * FROM events")
    monkeypatch.setattr(os, "access", lambda *_: writable)  # root may write to any file
    history = History(old)
    assert names(history, said="refund", queue="billing", alert="open") == ["old"]
    assert names(history, sort="worst") == ["old", "call"]
    assert history.corrections() == {2: {1: "fed up"}}
    assert sql(old, "SELECT * FROM events") == events
    assert sql(old, "PRAGMA user_version") == [(2 if writable else 1,)]
    if not writable:
        with pytest.raises(HistoryError, match="readonly"):
            history.delete("old")


def test_a_migration_that_is_interrupted_changes_nothing(old, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = sql(old, "SELECT * FROM sqlite_master")
    monkeypatch.setattr(schema, "index_call", interrupt)
    with pytest.raises(KeyboardInterrupt):
        History(old)
    assert sql(old, "SELECT * FROM sqlite_master") == before
    assert sql(old, "PRAGMA user_version") == [(1,)]
