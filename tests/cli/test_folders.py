"""A folder of recordings: which files, their dates and tags, the table, and a second run."""

import csv
import multiprocessing
import os
import signal
import subprocess
import threading
from datetime import datetime
from pathlib import PurePosixPath

import pytest
import soundfile
from browsers import Script
from hypothesis import given
from hypothesis import strategies as st
from support import COMMAND, RATE, json_lines, of_type, run

from streamer.cli.call_details import date_in_path, date_in_tags, parse_date
from streamer.cli.folders import list_folder
from streamer.cli.hearing import Hearing, Recording
from streamer.cli.results import Results
from streamer.cli.workers import Workers
from streamer.storage.history import History


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [*csv.DictReader(file)]


@pytest.fixture
def write(speech, tmp_path):
    def write(name, seconds=5):
        (path := tmp_path / "week" / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, speech[: seconds * RATE], RATE, format="WAV")
        return path

    return write


def test_a_folder_is_tabled_and_stored_at_its_dates_and_then_skipped(write, tmp_path):
    write("queue=sales/agent-7_20250304-093000.wav")
    write("deep/er/in.WAV")
    os.utime(write("in.bin"), (0, datetime(2025, 3, 6, 8).timestamp()))
    write(".trash/old.wav")
    week, store = tmp_path / "week", tmp_path / "calls.db"
    (week / "notes.txt").write_text("not a call")
    (week / "bad.mp3").write_text("nor this")
    (week / "list.csv").write_text("File;Date;Queue\ndeep\\er\\IN.wav;2025-03-05 10:00;Billing\n")
    options = week, "--table", week / "out.csv", "--store", store, "--json"
    first = run(*options)
    assert (first.returncode, first.stderr.count("\n")) == (1, 2)
    assert "1 other file(s)" in first.stderr and "bad.mp3: not audio" in first.stderr
    rows = sorted(table(week / "out.csv"), key=lambda row: row["date"])
    assert [(row["call"], row["date"], row["queue"], row["agent"]) for row in rows] == [
        ("agent-7_20250304-093000", "2025-03-04 09:30:00", "sales", "7"),
        ("in-2", "2025-03-05 10:00:00", "Billing", ""),
        ("in", "2025-03-06 08:00:00", "", ""),
    ]
    dates = [str(datetime.fromtimestamp(call.started)) for call in History(store).calls()]
    assert dates[::-1] == [row["date"] for row in rows]

    os.utime(write("a/in.bin"), (0, datetime(2025, 3, 6, 8).timestamp()))  # same name and date
    (started,) = of_type("call_start", json_lines(run(*options).stdout))
    assert started["metadata"] == {"file": "week/a/in.bin"}
    assert len(History(store).calls()) == 4
    assert [row["call"] for row in table(week / "out.csv") if row not in rows] == ["in-3"]
    assert len(table(week / "out.csv")) == 4
    refused = run(week, "--table", week / "list.csv")
    assert (refused.returncode, "would overwrite" in refused.stderr) == (2, True)


def test_ctrl_c_keeps_the_finished_calls_and_no_half_one(write, tmp_path):
    for n in range(60):
        write(f"{n}.wav", 12)
    store, out = tmp_path / "calls.db", tmp_path / "out.csv"
    command = [*COMMAND, tmp_path / "week", "--jobs", "2", "--store", store, "--table", out]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        assert "1/60" in process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
    calls = History(store).calls()
    assert (process.returncode, {call.summary["duration"] for call in calls}) == (130, {12})
    assert len(table(out)) == len(calls) < 60


def test_another_process_gives_the_same_events_and_its_death_costs_one_file(write, tracker):
    hearing, recording = Hearing("", None, False), Recording(write("a.wav"), "a")
    with Workers(2, hearing, tracker, {}, threading.Event()) as workers:
        own, child = workers._idle.get(), workers._idle.get(timeout=200)
        assert child(recording) == (expected := own(recording))
        (process,) = multiprocessing.active_children()
        process.kill()
        for worker in (child, own):
            workers._idle.put(worker)
        heard = [each for _, each in workers.hear([recording] * 3)]
    assert heard.count(expected) == 2
    assert sum("process died" in (each.error or "") for each in heard) == 1


def test_the_table_is_worst_first(tmp_path):
    results = Results(tmp_path / "out.csv", None)
    for name, label in (("fine", "happy"), ("mute", None), ("=low", "sad"), ("cross", "angry")):
        results.add(Script(None, name).say(label).end().events)
    results.add(Script(None, "alerted").say("happy").alert().end().events)
    results.write()
    order = [row["call"] for row in table(tmp_path / "out.csv")]
    assert order == ["alerted", "cross", "'=low", "fine", "mute"]


def test_a_date_that_could_be_read_two_ways_is_refused_by_line(write, tmp_path):
    write("a.wav"), write("b.wav")
    (tmp_path / "week" / "list.csv").write_text("call,date\na,03/04/2025\nb,2025/04/03\n")
    errors = []
    listing = list_folder(tmp_path / "week", errors.append, lambda: False)
    assert [(r.call, r.started) for r in listing.recordings] == [("b", parse_date("2025-04-03"))]
    assert ["line 2" in str(error) for error in errors] == [True]


def test_a_file_s_own_tags_give_its_date(speech, tmp_path):
    with soundfile.SoundFile(tmp_path / "a.flac", "w", RATE, 1) as file:
        file.date = "2025-03-04T09:30:00Z"
        file.write(speech[:RATE])
    (recording,) = list_folder(tmp_path, pytest.fail, lambda: False).recordings
    assert recording.started == 1741080600
    assert date_in_tags({"date": "2025"}) is None


@pytest.mark.parametrize(
    ("path", "date"),
    [
        ("2025/03/04/093015_x.wav", "2025-03-04 09:30:15"),
        ("2025-01-01/call 2025-03-04 09.30.wav", "2025-03-04 09:30"),
        ("in-20250304-5551234567.wav", "2025-03-04"),
        ("q-1741080600.42.wav", "2025-03-04T09:30Z"),
        ("2025030455.wav", None),
        ("20251304.wav", None),
        ("20991231.wav", None),
    ],
)
def test_dates_in_paths(path, date):
    assert date_in_path(PurePosixPath(path)) == (date and datetime.fromisoformat(date).timestamp())


@given(st.text("0123456789-_./: TZ+", max_size=30))
def test_any_text_is_a_plausible_date_or_none(text):
    for found in (parse_date(text), date_in_path(PurePosixPath(f"{text}x.wav"))):
        assert found is None or 2000 <= datetime.fromtimestamp(found + 86_400).year < 2100
