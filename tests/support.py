"""Helpers that several test files share."""

import asyncio
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import aiohttp
import numpy as np
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from streamer import Turn

ROOT = Path(__file__).parent.parent
EXAMPLE = ROOT / "examples" / "call.flac"
COMMAND = [sys.executable, "-m", "streamer"]
RATE = 16_000


def unavailable(reason):
    """CI has everything, so there a skip would hide a broken set-up."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    return path or unavailable(f"{name} is not installed")


def run(*arguments, **details):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, **details)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def of_type(kind, events):
    return [event for event in events if event["type"] == kind]


def hear(tracker, audio, rate=RATE, chunk=None, **details):
    call = tracker.open_call(rate, 1 if audio.ndim == 1 else audio.shape[1], call="c", **details)
    chunk = chunk or max(1, len(audio))
    pushed = [e for at in range(0, len(audio), chunk) for e in call.push(audio[at : at + chunk])]
    return pushed + call.end()


def turns(events):
    return [event for event in events if isinstance(event, Turn)]


def stretches(found):
    """(channel, start, end) of speech, however it is split at short pauses."""
    joined = []
    for turn in sorted(found, key=lambda turn: turn.start):
        if joined and joined[-1][0] == turn.channel and turn.start - joined[-1][2] < 0.5:
            joined[-1][2] = turn.end
        else:
            joined.append([turn.channel, turn.start, turn.end])
    return np.array(joined)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


@contextmanager
def started(*arguments, env=None):
    """A command that serves on a free port; `process.url` is its address."""
    process = subprocess.Popen(
        [*COMMAND, *map(str, arguments), "--port", "0"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | (env or {}),
    )
    with process:
        try:
            seen = ""
            while not (address := re.search(r"wss?://[\w.]+:\d+", seen)):
                seen += (line := process.stderr.readline())
                assert line, f"it ended before it listened: {seen}"
            process.url, process.greeting = address[0], seen
            yield process
        finally:
            process.kill()


END = '{"type":"end"}'
PHONE = "rate=8000&channels=2&encoding=s16le"


def dial(server, path, **details):
    return connect(f"{server.url}{path}", proxy=None, **details)


async def read_all(socket):
    """Every event until the socket closes, however it closes."""
    events = []
    with suppress(ConnectionClosed):
        async with asyncio.timeout(60):
            async for message in socket:
                events.append(json.loads(message))
    return events


async def read_to(kind, socket):
    events = []
    async with asyncio.timeout(60):
        while not events or events[-1]["type"] != kind:
            events.append(json.loads(await socket.recv()))
    return events


async def send_call(server, data, query=f"call=c&{PHONE}", size=3333, **details):
    async with dial(server, f"/v1/audio?{query}", **details) as socket:
        for at in range(0, len(data), size):
            await socket.send(data[at : at + size])
        await socket.send(END)
        events = await read_all(socket)
    assert socket.close_code == 1000
    return events


async def refusal(server, path, **details):
    with pytest.raises(InvalidStatus) as caught:
        await dial(server, path, **details)
    return caught.value.response.status_code, caught.value.response.body.decode()


async def fetch(server, path, method="GET", **details):
    url = server.url.replace("ws", "http", 1) + path
    async with aiohttp.request(method, url, **details) as response:
        return response.status, await response.text()


async def play(socket, audio):
    """Send 8 kHz audio at its own pace, and end the call."""
    for block in np.array_split(audio, len(audio) // 800):
        await socket.send(block.tobytes())
        await asyncio.sleep(0.1)
    await socket.send(END)


def make_turn(number, speaker, start, end, label, **more):
    """A turn that is certain of its label; with none, an unscored one."""
    polarity = {"neutral": 0, "happy": 1, "sad": -0.6, "angry": -1}
    fields = {
        "call": "c",
        "seq": number,
        "turn": number,
        "channel": "ABCD".index(speaker),
        "role": None,
    }
    if label:
        chances = {name: float(name == label) for name in polarity}
        fields |= {
            "emotion": label,
            "confidence": 1.0,
            "sentiment": polarity[label],
            "probabilities": chances,
        }
    return Turn(speaker=speaker, start=start, end=end, **fields | more)
