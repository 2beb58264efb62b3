"""A real PortAudio device: a private PulseAudio server, whose only input hears what is played."""

import ctypes.util
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from types import SimpleNamespace

import pytest
import soundfile
from support import (
    COMMAND,
    EXAMPLE,
    RATE,
    hear,
    json_lines,
    of_type,
    program,
    run,
    started,
    stretches,
    turns,
    unavailable,
    wait_until,
)
from websockets.sync.client import connect

from streamer.audio.microphone import Microphone, find_device
from streamer.errors import DeviceError

MIC = ("--mic", "--device", "pulse", "--json")


@pytest.fixture
def room():
    if not ctypes.util.find_library("portaudio"):
        unavailable("PortAudio is not installed")
    # Not pytest's folder, whose name can be too long for a Unix socket.
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {
            "XDG_RUNTIME_DIR": folder,
            "HOME": folder,
            "PULSE_SERVER": f"unix:{folder}/pulse/native",
        }
        modules = [
            "module-native-protocol-unix",
            "module-null-sink sink_name=room rate=48000 norewinds=1",
        ]
        command = [program("pulseaudio"), "-n", "--exit-idle-time=-1", *(f"-L{m}" for m in modules)]
        with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as daemon:
            try:
                info = [program("pactl"), "info"]
                wait_until(
                    lambda: not subprocess.run(info, env=env, capture_output=True).returncode
                )
                yield SimpleNamespace(
                    env=env,
                    daemon=daemon,
                    play=lambda path: subprocess.Popen(["paplay", path], env=env),
                )
            finally:
                daemon.kill()


def read_until(kind, process):
    events = []
    while not of_type(kind, events):
        events.append(json.loads(process.stdout.readline()))
    return events


def test_speech_in_the_room_reaches_a_subscriber(room, tracker, example, tmp_path):
    audio = example[: 12 * RATE]
    soundfile.write(tmp_path / "part.wav", audio, RATE)
    with started(*MIC, "--channels", 2, env=room.env) as process:
        with connect(f"{process.url}/v1/events", proxy=None) as client:
            room.play(tmp_path / "part.wav").wait()
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            events = [json.loads(message) for message in client]
        assert process.wait(20) == 0
    (device,) = (
        d for d in json_lines(run("devices", "--json", env=room.env).stdout) if d["name"] == "pulse"
    )
    assert events[0]["rate"] == device["rate"] != RATE
    found = stretches(SimpleNamespace(**turn) for turn in of_type("turn", events))
    expected = stretches(turns(hear(tracker, audio)))
    assert found[:, 0].tolist() == expected[:, 0].tolist()
    assert found[:, 2] - found[:, 1] == pytest.approx(expected[:, 2] - expected[:, 1], abs=0.25)


def test_a_device_that_gives_only_zeros_is_named_and_heard_when_it_wakes(room):
    with started(*MIC, env=room.env) as process:
        assert "gives only zeros" in process.stderr.readline()
        with room.play(EXAMPLE) as player:
            assert read_until("turn", process)[-1]["emotion"]
            player.kill()
        process.send_signal(signal.SIGINT)
        assert "zeros" not in process.communicate(timeout=20)[1]
    assert process.returncode == 0


def test_unplugging_in_mid_turn_finishes_it_and_says_what_to_do(room):
    with started(*MIC, env=room.env) as process, room.play(EXAMPLE):
        read_until("speech_start", process)
        time.sleep(0.6)
        room.daemon.kill()
        events = read_until("call_end", process)
        errors = process.communicate(timeout=20)[1]
    assert [event["type"] for event in events] == ["turn", "error", "call_end"]
    assert process.returncode == 1
    assert "reconnect it" in errors
    assert "Traceback" not in errors


STALLED_READER = """
import json, time
from streamer.audio import microphone as module
module.BUFFER_S = 2
microphone = module.Microphone(module.find_device("pulse"), 1)
while microphone.read(0.1) is None:
    pass
began, heard, lost = time.monotonic(), 0, 0
time.sleep(5)
while time.monotonic() - began < 6:
    block = microphone.read(0.1)
    lost += block if isinstance(block, float) else 0
    heard += len(block) / microphone.rate if hasattr(block, "shape") else 0
microphone.close()
print(json.dumps([heard, lost, time.monotonic() - began]))
"""


def test_a_stalled_reader_is_told_how_much_was_lost(room):
    output = subprocess.check_output([sys.executable, "-c", STALLED_READER], env=room.env)
    heard, lost, passed = json.loads(output)
    assert lost > 2
    assert heard > 2
    assert heard + lost == pytest.approx(passed, abs=0.5)


def test_send_streams_the_microphone(room):
    with started("serve") as server:
        command = [*COMMAND, "send", *MIC, server.url]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=room.env) as sender:
            read_until("call_start", sender)
            with room.play(EXAMPLE) as player:
                assert read_until("turn", sender)[-1]["emotion"]
                player.kill()
            sender.send_signal(signal.SIGINT)
            read_until("call_end", sender)
    assert sender.returncode == 0


def test_an_unknown_device_points_to_the_list(room):
    result = run("--mic", "--device", "gramophone", "--port", 0, env=room.env)
    assert result.returncode == 1
    assert "no microphone matches 'gramophone': run `erc-stream devices`" in result.stderr


@pytest.mark.parametrize(
    ("module", "advice"),
    [
        ("raise OSError('PortAudio library not found')", "install libportaudio2"),
        ("def query_devices(): return []", "connect one"),
    ],
)
def test_no_portaudio_or_no_microphone_says_what_to_do(tmp_path, module, advice):
    (tmp_path / "sounddevice.py").write_text(module)
    result = run("--mic", "--port", 0, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert advice in result.stderr


@pytest.fixture
def windows(monkeypatch):
    """A stand-in for PortAudio on Windows, with access to the microphone turned off."""

    class PortAudioError(Exception):
        pass

    def refuse(**_):
        raise PortAudioError("Unanticipated host error", -9999, (0, 1, "Undefined external error."))

    headset = {"name": "Headset (USB)", "max_input_channels": 1, "default_samplerate": 44_100}
    module = SimpleNamespace(
        PortAudioError=PortAudioError,
        InputStream=refuse,
        default=SimpleNamespace(device=(0, 0), hostapi=1),
        query_devices=lambda: [headset | {"index": index} for index in range(3)],
        query_hostapis=lambda index: {"devices": [index]},
    )
    monkeypatch.setitem(sys.modules, "sounddevice", module)
    monkeypatch.setattr("streamer.audio.microphone.sys", SimpleNamespace(platform="win32"))


def test_a_host_error_points_to_the_privacy_settings(windows):
    with pytest.raises(DeviceError, match=r"host error.*denied; allow desktop apps in Settings"):
        Microphone(find_device(None), 1)


def test_a_device_that_each_sound_interface_lists_is_one_match(windows):
    assert find_device("headset").index == 1
