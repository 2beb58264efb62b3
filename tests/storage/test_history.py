import asyncio
import csv
import io
import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest
from stores import accounted_for, records, scripted_call, sql, stored
from support import (
    EXAMPLE,
    PHONE,
    ROOT,
    dial,
    fetch,
    json_lines,
    of_type,
    read_to,
    run,
    send_call,
    started,
)

from streamer.events import Hindsight, Revision, to_json
from streamer.storage.export import export
from streamer.storage.history import History


@pytest.fixture
def store(tmp_path):
    return tmp_path / "calls.db"


def test_files_are_stored_exported_and_deleted_by_call(store, tmp_path):
    name = "=SUM(1;2),'é\""
    files = EXAMPLE, shutil.copy(EXAMPLE, tmp_path / f"{name}.flac")
    printed = run(*files, "--json", "--store", store).stdout
    assert store.stat().st_mode & 0o077 == 0
    assert run("history", store, "--export", "jsonl").stdout == printed
    text = run("history", store, "--call", name, "--export", "CSV").stdout
    rows = list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))
    turns = [turn for turn in of_type("turn", json_lines(printed)) if turn["call"] == name]
    assert [(row["call"], float(row["sentiment"])) for row in rows] == [
        (f"'{name}", t["sentiment"]) for t in turns
    ]

    assert run("history", store, "--delete", name).returncode == 0
    assert [line.split()[-1] for line in run("history", store).stdout.splitlines()] == ["call"]
    assert not any(b"SUM(1" in path.read_bytes() for path in tmp_path.glob("calls.db*"))
    assert "there is no call" in run("history", store, "--delete", name).stderr


def test_nothing_is_written_unless_asked(tmp_path):
    assert run(EXAMPLE, cwd=tmp_path).returncode == 0
    assert list(tmp_path.iterdir()) == []


def test_old_calls_go_only_once_a_period_is_set_and_the_period_is_kept(store):
    def calls_after_ageing_and_running(*options):
        sql(store, "UPDATE calls SET started = started - 20 * 86400")
        run(EXAMPLE, "--store", store, *options)
        return len(History(store).calls())

    run(EXAMPLE, "--store", store)
    assert calls_after_ageing_and_running() == 2
    assert calls_after_ageing_and_running("--retention-days", 30) == 2
    assert calls_after_ageing_and_running() == 2
    assert calls_after_ageing_and_running("--retention-days", 0) == 3


async def test_kill_9_keeps_all_but_the_last_second_and_the_call_has_a_summary(
    serve, store, phone_call
):
    types = "call_start,speech_start,turn,summary"
    with started("serve", "--store", store) as server:
        async with dial(server, f"/v1/audio?call=c&{PHONE}&types={types}") as call:
            await call.send(phone_call[: 5 * 8000].tobytes())
            sent, summary = [], None
            while not summary or summary["summary"]["duration"] < 4:  # the first sentence's end
                *more, summary = await read_to("summary", call)
                sent += more
            await asyncio.sleep(1)
            server.kill()
    exported = json_lines(run("history", store, "--export", "jsonl").stdout)
    assert (exported[: len(sent)], exported[-1]) == (sent, summary)
    assert "unfinished 0:04" in run("history", store).stdout
    reopened = await serve(store=store)
    (listed,) = json.loads((await fetch(reopened, "/v1/history"))[1])
    assert (listed["finished"], listed["summary"]) == (False, summary["summary"])
    assert json_lines((await fetch(reopened, "/v1/history/1"))[1]) == exported


def test_a_call_met_in_its_middle_or_met_again_has_one_row(store):
    events = records(scripted_call("c", 10))
    History(store, create=True).add(events[4:7])
    History(store).add(events)
    assert [event["seq"] for event in stored(store)["c"]] == [None, *range(5, 13)]
    assert accounted_for(stored(store)["c"]) == 12


@pytest.mark.parametrize("empty", [True, False])
async def test_a_file_that_exists_is_made_private(serve, store, tmp_path, empty):
    store.touch() if empty else History(store, create=True)
    store.chmod(0o666)
    (link := tmp_path / "link.db").symlink_to(store)
    with closing(sqlite3.connect(store)) as other:  # its log gets the file's old permissions
        other.execute("SELECT * FROM sqlite_master").fetchall()
        await serve(store=link)
        modes = [path.stat().st_mode & 0o777 for path in tmp_path.glob("calls.db*")]
    assert modes == [0o600] * 4  # with the log, its index and the writer's lock


async def test_a_locked_file_loses_nothing_and_a_repeated_id_is_another_call(
    serve, store, phone_call
):
    server = await serve(store=store)
    with closing(sqlite3.connect(store)) as other:
        other.execute("BEGIN IMMEDIATE")
        first = await send_call(server, phone_call.tobytes())
        await asyncio.sleep(5.5)  # longer than SQLite waits by itself
    second = await send_call(server, phone_call[:40_000].tobytes())
    await asyncio.sleep(2)
    listed = json.loads((await fetch(server, "/v1/history?containing=C"))[1])
    assert [call["summary"]["duration"] for call in listed] == [5, 12]
    for call, sent in zip(listed, (second, first), strict=True):
        assert json_lines((await fetch(server, f"/v1/history/{call['id']}"))[1]) == sent
    assert (await fetch(server, "/v1/history/99"))[0] == 404


async def test_history_needs_the_watch_token(serve, store):
    server = await serve(store=store, watch_token="w" * 40)
    for path in ("/v1/history", "/v1/history/1", "/v1/info"):
        assert (await fetch(server, path))[0] == 401


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("PRAGMA user_version = 3", "schema is version 3"),
        ("PRAGMA application_id = 0", "not an erc-stream history"),
    ],
)
def test_a_newer_or_foreign_file_is_refused_untouched(store, statement, cause):
    History(store, create=True)
    sql(store, statement)
    store.chmod(0o644)
    before = store.read_bytes()
    result = run(EXAMPLE, "--store", store)
    assert (result.returncode, result.stdout, cause in result.stderr) == (1, "", True)
    assert (store.read_bytes(), store.stat().st_mode & 0o777) == (before, 0o644)


def test_a_file_of_schema_1_opens_whole(store):
    with closing(sqlite3.connect(store)) as db:
        db.executescript((ROOT / "tests" / "history-1.sql").read_text())
    (call,) = History(store).calls()
    assert (call.call, call.summary["duration"]) == ("call", 32.968)
    assert len(run("history", store, "--export", "csv").stdout.splitlines()) == 3

    events = History(store).events(1)
    History(store).add(records(scripted_call("new", 2)))
    assert History(store).delete("new") == 1
    assert (History(store).events(1), sql(store, "PRAGMA user_version")) == (events, [(2,)])
    sql(store, "DELETE FROM events WHERE json_extract(event, '$.type') = 'call_end'")
    sql(store, "UPDATE calls SET summary = NULL")
    assert [(c.finished, c.summary["duration"]) for c in History(store).calls()] == [(False, 8.704)]


def test_csv_has_corrections_and_hindsight_and_json_lines_stay_as_published(store):
    start, turn, end = scripted_call("c", 1)
    revised = Hindsight(call="c", turns=[Revision(1, "angry", 0.7, False, -0.8, {})])
    History(store, create=True).add(records([start, turn, revised, end]))
    History(store).correct(1, 1, "fed up")
    (row,) = csv.DictReader(io.StringIO("".join(export(History(store), [1], "csv"))))
    columns = "emotion", "correction", "hindsight_emotion", "hindsight_sentiment"
    assert [row[column] for column in columns] == ["sad", "fed up", "angry", "-0.8"]
    assert [*export(History(store), [1], "jsonl")] == [
        f"{to_json(e)}\n" for e in (start, turn, end)
    ]


def test_a_chat_is_printed_and_listed_with_no_clock(store):
    printed = run(ROOT / "examples" / "chat.jsonl", "--store", store).stdout
    assert "turn(s)" in printed and not re.search(r"\d:\d\d| s in ", printed)
    assert "6 turn(s)" in run("history", store).stdout
