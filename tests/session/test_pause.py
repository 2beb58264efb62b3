import asyncio

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import END, PHONE, RATE, dial, hear, of_type, read_all, turns

from streamer import Tracker

PAUSE, RESUME = '{"type":"pause"}', '{"type":"resume"}'


def test_paused_audio_moves_the_clock_and_is_not_heard(tracker, example):
    call = tracker.open_call(RATE, 2)
    before = call.push(example[: 7 * RATE]) + call.pause()
    assert turns(before)[-1].end == pytest.approx(7, abs=0.05)
    assert call.push(example[7 * RATE : 21 * RATE]) + call.pause() == []
    (gap,) = call.resume()
    assert (gap.lost, gap.seconds, call.resume()) == ("audio", 14, [])
    after = call.push(example[21 * RATE :]) + call.end()
    expected = [turn.start for turn in turns(hear(tracker, example)) if turn.start > 21]
    assert [turn.start for turn in turns(after)] == pytest.approx(expected, abs=0.07)
    assert after[-1].summary.duration == pytest.approx(len(example) / RATE, abs=0.001)


def test_a_long_pause_is_no_silence(speech):
    call = Tracker(alerts=[{"name": "hush", "kind": "silence", "seconds": 5}]).open_call(RATE)
    events = call.push(speech[: 4 * RATE]) + call.pause() + call.push(np.zeros(60 * RATE))
    events += call.resume() + call.push(np.zeros(2 * RATE)) + call.end()
    assert "alert" not in [event.type for event in events]
    assert events[-1].summary.silence < 4


@settings(max_examples=25)
@given(st.lists(st.sampled_from(["pause", "resume", "skip"]) | st.integers(1, 20_000), max_size=12))
def test_no_turn_reaches_into_a_pause_and_the_clock_is_right(tracker, phone_call, steps):
    call, events, clock, paused, hidden = tracker.open_call(8000, 2), [], 0, False, []
    for step in steps:
        if isinstance(step, int):
            events += call.push(phone_call[4000 : 4000 + step])
            hidden += [(clock, clock + step / 8000)] * paused
            clock += step / 8000
        elif step == "skip":
            events += call.skip(1)
            hidden.append((clock, clock := clock + 1))
        else:
            events += getattr(call, step)()
            paused = step == "pause"
    events += call.end()
    assert [event.seq for event in events] == [*range(1, len(events) + 1)]
    assert (events[0].type, events[-1].summary.duration) == (
        "call_start",
        pytest.approx(clock, abs=1e-3),
    )
    lost = sum(event.seconds for event in events if event.type == "gap")
    assert lost == pytest.approx(sum(end - start for start, end in hidden), abs=0.01)
    assert all(min(t.end, b) - max(t.start, a) < 0.001 for t in turns(events) for a, b in hidden)


async def test_the_socket_pauses_and_may_then_stay_idle(serve, phone_call):
    server, audio = await serve(idle_seconds=1), phone_call.tobytes()
    async with dial(server, f"/v1/audio?{PHONE}") as socket:
        for frame in (audio[: 4 * 32_000 + 1], PAUSE, audio[4 * 32_000 + 1 : 9 * 32_000]):
            await socket.send(frame)
        await asyncio.sleep(2)
        for frame in (RESUME, audio[9 * 32_000 :], END):
            await socket.send(frame)
        events = await read_all(socket)
    assert socket.close_code == 1000
    assert [gap["seconds"] for gap in of_type("gap", events)] == [5]
    assert [(t["channel"], round(t["start"])) for t in of_type("turn", events)][-1] == (1, 10)
    assert {turn["channel"] for turn in of_type("turn", events)} == {1}
