"""Standard input, holes and outputs, through the commands."""

import asyncio
import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest
from media import Track, write_media
from support import COMMAND, EXAMPLE, RATE, json_lines, of_type, run, started

from streamer.cli import loop, main, schema


@pytest.fixture(scope="module")
def server():
    with started("serve") as process:
        yield process


@pytest.fixture(params=["files", "realtime", "send"])
def command(request):
    """The arguments that follow a file's name, for each way to run it."""
    if request.param == "send":
        url = request.getfixturevalue("server").url
        return lambda file: ["send", str(file), url, "--json", "--call", request.node.name]
    more = ["--realtime", "--port", "0"] if request.param == "realtime" else []
    return lambda file: [str(file), "--json", *more]


def test_a_hole_gives_a_gap_and_later_turns_keep_their_times(speech, tmp_path, command):
    parts = [(0, speech[: 2 * RATE]), (42, speech[: 2 * RATE])]
    result = run(*command(write_media(tmp_path / "muted.mka", Track(parts))))
    events = json_lines(result.stdout)
    assert result.returncode == 0
    assert [gap["seconds"] for gap in of_type("gap", events)] == [pytest.approx(40, abs=0.01)]
    starts = [turn["start"] for turn in of_type("turn", events)]
    assert starts[len(starts) // 2] == pytest.approx(starts[0] + 42, abs=0.05)


def test_send_does_not_fill_a_vast_hole(server, speech, tmp_path):
    parts = [(0, speech[:RATE]), (1e6, speech[:RATE])]
    result = run("send", write_media(tmp_path / "vast.mka", Track(parts)), server.url, "--json")
    assert (result.returncode, json_lines(result.stdout)[-1]["type"]) == (1, "call_end")
    assert "999999 s of audio are missing" in result.stderr


def test_a_live_pipe_gives_turns_at_once_and_a_signal_ends_it(speech, tmp_path, command):
    wav = write_media(tmp_path / "a.wav", Track([(0, speech)])).read_bytes()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, *command("-")], **pipes) as process:
        try:
            process.stdin.write(wav[: 3 * 2 * RATE])  # three seconds; then the writer stalls
            process.stdin.flush()
            while json.loads(process.stdout.readline())["type"] != "speech_start":
                pass
            process.send_signal(signal.SIGTERM)
            rest = json_lines(process.stdout.read())
            assert process.wait(20) in (0, 130)
            assert b"truncated" not in process.stderr.read()
        finally:
            process.kill()
    assert of_type("turn", rest)
    assert rest[-1]["type"] == "call_end"


def test_standard_input_gives_what_the_file_gives():
    expected = run(EXAMPLE, "--json").stdout.replace('"call":"call"', '"call":"stdin"')
    with EXAMPLE.open("rb") as file:
        assert run("-", "--json", stdin=file).stdout == expected
    assert "standard input: the file is empty" in run("-", input="").stderr


@pytest.mark.parametrize(("option", "name"), [("--report", "a.html"), ("--rttm", "a.rttm")])
def test_an_output_that_cannot_be_written_is_refused_before_the_work(tmp_path, option, name):
    (tmp_path / name).mkdir()
    (tmp_path / "file").touch()
    causes = {"missing": "there is no folder", "": "is a directory", "file": "not a directory"}
    for folder, cause in causes.items():
        result = run(EXAMPLE, option, tmp_path / folder / name, "--model", "never-loaded")
        assert (result.returncode, result.stdout) == (1, "")
        assert cause in result.stderr


def test_a_run_that_fails_leaves_its_outputs_as_they_were(tmp_path):
    (tmp_path / "old.html").write_text("kept")
    outputs = "--report", tmp_path / "old.html", "--rttm", tmp_path / "new.rttm"
    assert run(EXAMPLE, *outputs, "--model", "none-such").returncode == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


@pytest.mark.parametrize("rescored", [False, True])
def test_hindsight_goes_to_the_store_alone(speech, tmp_path, rescored):
    write_media(tmp_path / "a.wav", Track([(0, speech[: 4 * RATE])]))
    (tmp_path / "b.csv").write_text("call,speaker,text\nb,Ann,This is no good.\n")
    outputs = "--json", "--store", tmp_path / "h.db", "--report", tmp_path / "r.html"
    result = run(tmp_path / "a.wav", tmp_path / "b.csv", *outputs, *["--hindsight"] * rescored)
    assert result.returncode == 0
    assert '"type":"hindsight"' not in result.stdout + (tmp_path / "r.html").read_text()
    with closing(sqlite3.connect(tmp_path / "h.db")) as store:
        dump = "".join(store.iterdump())
    assert dump.count('"type":"call_end"') == 2
    assert dump.count('"type":"hindsight"') == (0 if rescored else 2)


def test_a_reader_s_end_of_file_error_is_not_taken_for_ctrl_c(monkeypatch, capsys):
    def read_an_empty_file():
        raise EOFError("No data left in file")

    monkeypatch.setattr(schema.command, "callback", read_an_empty_file)
    monkeypatch.setattr(sys, "argv", ["erc-stream", "schema"])
    monkeypatch.setattr("streamer.cli.logging.basicConfig", lambda **_: None)
    with pytest.raises(SystemExit, match=r"^1$"):
        main()
    assert "empty or cut short: No data left in file" in capsys.readouterr().err


def test_windows_gets_a_selector_loop(monkeypatch):
    async def running_loop():
        return asyncio.get_running_loop()

    windows = SimpleNamespace(platform="win32", setswitchinterval=lambda _: None)
    monkeypatch.setattr(loop, "sys", windows)
    assert isinstance(loop.run(running_loop()), asyncio.SelectorEventLoop)
