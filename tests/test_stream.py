"""The asyncio stream, and what else a Python program sees of the package."""

import asyncio
import importlib.util
import subprocess
import sys
import threading
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, hear, turns, unavailable

import streamer
from streamer import Call, Event, Gap, Partial, StreamerError, Tracker, stream

PHONE = {"rate": 8000, "channels": 2, "call": "c"}


@pytest.fixture(scope="module")
def expected(tracker, phone_call):
    return hear(tracker, phone_call, 8000)


def pieces(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


async def read(events):
    return [event async for event in events]


@pytest.mark.parametrize("size", [641, 10**7])
async def test_a_stream_gives_a_call_s_events(tracker, phone_call, expected, size):
    async with tracker.open_stream(**PHONE) as live:
        reading = asyncio.create_task(read(live))
        for piece in pieces(phone_call.tobytes(), size):
            await live.push(piece)
    assert await reading == expected


async def test_a_buffer_may_be_used_again_and_events_read_last(tracker, phone_call, expected):
    live, buffer = tracker.open_stream(**PHONE), np.empty((160, 2), np.int16)
    for index, piece in enumerate(pieces(phone_call, 160)):
        buffer[:] = piece
        await live.push(buffer if index % 7 else buffer / 32768)
    await live.finish()
    assert await read(live) == expected
    with pytest.raises(StreamerError, match="has ended"):
        await live.push(buffer)


async def test_partials_come_on_request_and_change_nothing(tracker, phone_call, expected):
    async with tracker.open_stream(**PHONE, partials=True) as live:
        await live.push(phone_call)
    events = await read(live)
    assert [event for event in events if not isinstance(event, Partial)] == expected
    assert any(isinstance(event, Partial) and event.emotion for event in events)


async def test_the_last_small_push_is_heard_with_no_more_to_come(tracker, phone_call):
    call, blocks = tracker.open_call(**PHONE), pieces(phone_call, 160)
    closing = next(n for n, block in enumerate(blocks) if turns(call.push(block)))
    async with tracker.open_stream(**PHONE) as live, asyncio.timeout(30):
        await live.push(phone_call[: 160 * closing])
        await anext(live)
        await asyncio.sleep(0.3)
        await live.push(blocks[closing])
        while (await anext(live)).type != "turn":
            pass
        assert live.describe() == call.describe()


async def test_controls_keep_their_place_in_the_audio(tracker, phone_call):
    first, second, third, fourth = np.array_split(phone_call, 4)
    steps = [("push", first), ("flush",), ("push", second), ("pause",), ("push", third)]
    steps += [("resume",), ("skip", 2), ("push", fourth)]
    call = tracker.open_call(**PHONE)
    events = [event for name, *given in steps for event in getattr(call, name)(*given)]
    async with tracker.open_stream(**PHONE) as live:
        for name, *arguments in steps:
            await getattr(live, name)(*arguments)
    assert await read(live) == events + call.end()


async def test_the_loop_runs_while_scoring_stands_still_and_cancel_frees_all(
    tracker, phone_call, monkeypatch
):
    release, push = threading.Event(), Call.push
    monkeypatch.setattr(Call, "push", lambda *given: release.wait(30) and push(*given))
    live = tracker.open_stream(**PHONE)
    pushing, reading = asyncio.create_task(live.push(phone_call)), asyncio.create_task(read(live))
    await asyncio.sleep(0.05)
    assert not pushing.done()  # the inbox is full
    cancelling = asyncio.create_task(live.cancel())
    assert await reading == []
    with pytest.raises(StreamerError, match="has ended"):
        await pushing
    release.set()
    await cancelling
    assert await read(live) == []


async def test_an_exception_in_the_block_cancels(tracker, phone_call):
    with pytest.raises(KeyError):
        async with tracker.open_stream(**PHONE) as live:
            await live.push(phone_call)
            raise KeyError
    assert await read(live) == []


async def test_errors_reach_the_caller(tracker, phone_call):
    with pytest.raises(StreamerError, match="boss"):
        async with tracker.open_stream(roles="boss"):
            pass
    await (live := tracker.open_stream(roles="boss")).push(b"\0\0")
    with pytest.raises(StreamerError, match="boss"):
        await read(live)
    async with tracker.open_stream(**PHONE) as live:
        for refused in (live.push(np.zeros(5)), live.skip(-1)):
            with pytest.raises(StreamerError):
                await refused
        await live.push(phone_call)
    assert turns(await read(live))


async def test_unread_events_give_way_to_a_gap(tracker, phone_call, expected, monkeypatch):
    monkeypatch.setattr(stream, "MAX_EVENTS", 3)
    async with tracker.open_stream(**PHONE) as live:
        await live.push(phone_call)
    gap = Gap(call="c", seq=None, lost="events", events=len(expected) - 3)
    assert await read(live) == [gap, *expected[-3:]]


async def test_hindsight_holds_a_stream_s_events_back_too(phone_call):
    tracker = Tracker(hindsight=True)
    async with tracker.open_stream(**PHONE) as live:
        await live.push(phone_call)
    assert await read(live) == hear(tracker, phone_call, 8000)


@settings(max_examples=5)
@given(st.integers(1001, 50_000), st.sampled_from([bytes, bytearray, memoryview]))
def test_bytes_are_16_bit_samples_however_they_are_cut(tracker, phone_call, expected, size, kind):
    call = tracker.open_call(**PHONE)
    events = [e for piece in pieces(phone_call.tobytes(), size) for e in call.push(kind(piece))]
    assert events + call.end() == expected


def test_flush_gives_the_open_turn_with_no_gap(tracker, phone_call, expected):
    longest = max(turns(expected), key=lambda turn: turn.seconds)
    middle = round((longest.start + longest.end) / 2 * 8000)
    call = tracker.open_call(**PHONE)
    before = call.push(phone_call[:middle])
    (flushed,) = turns(at_once := call.flush())
    assert (flushed.start, flushed.end) == (longest.start, pytest.approx(middle / 8000, abs=0.1))
    assert call.flush() == []
    events = before + at_once + call.push(phone_call[middle:]) + call.end()
    assert not any(isinstance(event, Gap) for event in events)
    assert events[-1].summary.duration == 12
    assert turns(events)[-1].end == pytest.approx(turns(expected)[-1].end, abs=0.1)


def test_flush_does_not_end_a_pause(tracker, phone_call):
    call = tracker.open_call(**PHONE)
    assert turns(call.pause() + call.flush() + call.push(phone_call) + call.end()) == []


PROGRAM = """
from typing import assert_never, assert_type
from streamer import *

async def main() -> None:
    async with Tracker().open_stream() as stream:
        await stream.push(b"")
        async for event in stream:
            if event.type == "alert":
                assert_type(event, Alert)
            if isinstance(event, Turn):
                assert_type(event.emotion, str | None)
            match event:
                case %s:
                    pass
                case _:
                    assert_never(event)
"""


def test_every_event_class_is_exported_and_mypy_narrows_on_them(tmp_path):
    if not importlib.util.find_spec("mypy"):
        unavailable("mypy is not installed: add the `lint` extra")
    assert all(getattr(streamer, kind.__name__) is kind for kind in get_args(Event))
    cases = " | ".join(f"{kind.__name__}()" for kind in get_args(Event))
    (tmp_path / "program.py").write_text(PROGRAM % cases)
    # Not in this process, whose garbage collector it would retune. ROOT has the project's cache.
    command = [sys.executable, "-m", "mypy", tmp_path / "program.py"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_audio_within_the_horizon_closes_no_turn(tracker, phone_call):
    call, at, found = tracker.open_call(**PHONE), 0, []
    while at < len(phone_call):
        horizon = at + round(call.horizon_s * 8000)
        assert turns(call.push(phone_call[at:horizon])) == []
        found += turns(call.push(phone_call[horizon : (at := horizon + 160)]))
    assert len(found) > 1
