import contextlib
import json
import os
import pty
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from support import COMMAND, EXAMPLE, RATE, ROOT, hear, json_lines, of_type, run, started
from websockets.sync.client import connect

from streamer import to_json
from streamer.cli import COMMANDS
from streamer.cli.sources import name_calls


@pytest.fixture
def short(speech, tmp_path):
    soundfile.write(tmp_path / "c.wav", speech[: 4 * RATE], RATE)
    return tmp_path / "c.wav"


def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    command, output = [*COMMAND, *map(str, arguments)], b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 65536):
                output += chunk
    os.close(ours)
    assert process.returncode == 0, output
    return output.decode()


def test_a_file_gives_the_api_s_events_and_they_fit_the_schema(tracker, example, tmp_path):
    path = shutil.copy(EXAMPLE, tmp_path / "c.flac")
    result = run(path, "--json", "--roles", "customer,agent")
    assert (result.returncode, result.stderr) == (0, "")
    expected = hear(tracker, example, roles="customer,agent")
    assert result.stdout.splitlines() == [to_json(event) for event in expected]
    schema = json.loads(run("schema").stdout)
    assert schema == json.loads((ROOT / "docs" / "events.schema.json").read_text())
    validator = jsonschema.Draft202012Validator(schema)
    assert all(map(validator.is_valid, json_lines(result.stdout)))
    assert not validator.is_valid({"type": "turn", "call": "c"})


def test_bad_files_get_a_line_each_and_the_others_run(short, tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "none").mkdir()
    (tmp_path / "cut.wav").write_bytes(short.read_bytes()[:80_000])
    paths = [
        tmp_path / name for name in ("empty.wav", "c.wav", "gone é.wav", "none", "cut.wav", "c.wav")
    ]
    result = run(*paths, "--json")
    assert result.returncode == 1
    causes = ["no recording in this folder", "is empty", "no such file", "truncated"]
    assert all(c in line for c, line in zip(causes, result.stderr.splitlines(), strict=True))
    calls = {}
    for event in json_lines(result.stdout):
        calls.setdefault(event.pop("call"), []).append(event)
    assert calls.keys() == {"c", "cut", "c-2"}
    assert calls["c"] == calls["c-2"]
    assert [event["type"] for event in calls["cut"][-3:]] == ["turn", "error", "call_end"]


@given(st.lists(st.sampled_from(["a", "a-2", "a-3", "b", "x" * 250, "x" * 251]), max_size=12))
def test_call_names_are_distinct_and_short_enough(stems):
    names = name_calls(tuple(Path(f"{stem}.wav") for stem in stems))
    assert len(set(names)) == len(stems)
    assert all(len(name) <= 200 for name in names)
    assert {stem for stem in stems if len(stem) < 200} <= set(names)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "files or --mic"),
        ([EXAMPLE, "--mic"], "not both"),
        ([EXAMPLE, "--device", "1"], "with --mic"),
        ([EXAMPLE, "--roles", "boss"], "boss"),
        (["serve", "--host", "example.invalid"], "needs tokens"),
        (["serve", "--watch-token", "short"], "32 characters"),
        (["send", EXAMPLE, "nowhere"], "ws://"),
    ],
)
def test_bad_usage_is_status_2(arguments, cause):
    result = run(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


def test_help_lists_every_command():
    listed = run("--help").stdout
    for name in COMMANDS:
        assert f"  {name} " in listed
        assert f"Usage: erc-stream {name}" in run(name, "--help").stdout


def test_a_flag_beats_the_environment_which_beats_the_file(short, tmp_path):
    config = tmp_path / "erc.toml"
    config.write_text('roles = ["agent"]\nmax-calls = 3\n')

    def role(*flags, **environment):
        result = run(short, "--json", "--config", config, *flags, env=os.environ | environment)
        return json_lines(result.stdout)[0]["parties"][0]["role"]

    assert role() == "agent"
    assert role(ERC_ROLES="customer") == "customer"
    assert role("--roles", "none", ERC_ROLES="customer") is None
    config.write_text("max_cals = 3\n")
    assert "no setting 'max_cals'" in run("serve", "--config", config).stderr


def test_a_port_in_use_stops_only_what_needs_one(short):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert run(short, "--port", port).returncode == 0
        result = run(short, "--realtime", "--port", port)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert "already in use" in result.stderr


def test_ctrl_c_finishes_the_open_turn():
    with started(EXAMPLE, "--realtime", "--json") as process:
        with connect(f"{process.url}/v1/events?types=partial,turn,call_end", proxy=None) as client:
            assert json.loads(client.recv(20))["type"] == "partial"
            process.send_signal(signal.SIGINT)
            received = [event for event in map(json.loads, client) if event["type"] != "partial"]
        output, errors = process.communicate(timeout=20)
    assert (process.returncode, errors) == (0, "")
    assert [event["type"] for event in received[-2:]] == ["turn", "call_end"]
    assert of_type("turn", json_lines(output)) == received[:-1]


def test_the_python_subscriber_prints_turns(short):
    with started(short, "--realtime") as process:
        example = [sys.executable, ROOT / "examples" / "subscribe.py", process.url]
        result = subprocess.run(example, capture_output=True, text=True, timeout=30, check=True)
    assert result.stdout.startswith("A sounds ")


def test_the_live_view_shows_level_speaker_and_emotion(short, tmp_path):
    named = shutil.copy(short, tmp_path / "[red]\x1b[2J.wav")
    screen = on_a_terminal(named, "--realtime", "--port", 0)
    for text in ("Listening to [red]\\x1b[2J.wav", "█", "speaking", "%)", " Hz"):
        assert text in screen


def test_several_files_show_progress(short):
    assert "2/2" in on_a_terminal(short, short)
