"""Overload, misbehaving peers and shutdown. Each must cost only the one who caused it."""

import asyncio
import gc
import json
import os
import signal
import socket
import threading
import tracemalloc
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from support import (
    END,
    PHONE,
    dial,
    fetch,
    of_type,
    play,
    read_all,
    read_to,
    refusal,
    send_call,
    started,
)

from streamer.events import Turn
from streamer.serve.outlets import hub, subscription
from streamer.session.call import Call


@pytest.fixture
def stall(monkeypatch):
    """Inference for the call `slow` blocks, from `stall.began` until `stall.set()`."""
    release, score = threading.Event(), Call._measure
    release.began = threading.Event()

    def slow_score(call, utterance):
        if call.id == "slow":
            release.began.set()
            assert release.wait(60)
        return score(call, utterance)

    monkeypatch.setattr(Call, "_measure", slow_score)
    yield release
    release.set()


async def test_pings_are_answered_while_inference_is_stuck(serve, phone_call, stall):
    server = await serve()
    async with (
        dial(server, "/v1/events") as watcher,
        dial(server, f"/v1/audio?call=slow&{PHONE}") as call,
    ):
        await call.send(phone_call[: 4 * 8000].tobytes())
        await call.send(END)
        assert await asyncio.to_thread(stall.began.wait, 20)
        for peer in (watcher, call):
            await asyncio.wait_for(await peer.ping(), 20)
        stall.set()
        assert of_type("turn", await read_all(call))


async def test_a_sender_that_is_too_fast_is_held_back_and_loses_nothing(serve, phone_call, stall):
    server, sent = await serve(), []

    async def flood():
        await call.send(phone_call.tobytes())
        await call.send(phone_call.tobytes())
        for _ in range(400):
            sent.append(await call.send(bytes(64_000)))
            await asyncio.sleep(0)
        await call.send(END)

    async with dial(server, f"/v1/audio?call=slow&{PHONE}&types=call_end") as call:
        flooding = asyncio.create_task(flood())
        assert await asyncio.to_thread(stall.began.wait, 20)
        async with dial(server, f"/v1/audio?call=live&{PHONE}") as live:
            await play(live, phone_call[: 3 * 8000])
            assert of_type("turn", await read_all(live))
        assert len(sent) < 400
        assert server.engine.calls["slow"].call.seconds < 24
        stall.set()
        await flooding
        assert (await read_all(call))[0]["summary"]["duration"] == 24 + 800


async def test_a_subscriber_that_stops_reading_suffers_alone_and_is_told(
    serve, tracker, monkeypatch
):
    monkeypatch.setattr(subscription, "QUEUE_SIZE", 50)
    server, call, count = await serve(), tracker.open_call(call="c"), 3000
    narrow = socket.socket()
    narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    narrow.connect(("127.0.0.1", urlsplit(server.url).port))
    fields = {
        "call": "c",
        "channel": 0,
        "speaker": "A",
        "role": None,
        "start": 0,
        "end": 1,
        "text": "x" * 4000,
    }
    async with (
        dial(server, "/v1/events", sock=narrow) as stuck,
        dial(server, "/v1/events") as reader,
    ):
        server.hub.publish(call.start())
        await reader.recv()
        for seq in range(2, count):
            server.hub.publish([Turn(seq=seq, turn=seq, **fields)])
            assert json.loads(await reader.recv())["seq"] == seq
        server.hub.publish(call.close())
        events = await read_to("call_end", stuck)
    gaps = of_type("gap", events)
    assert gaps
    assert len(events) - len(gaps) + sum(gap["events"] for gap in gaps) == count


@pytest.mark.parametrize("stage", ["_measure", "endpoint"])
async def test_a_fault_ends_only_its_call(serve, phone_call, monkeypatch, stage):
    server, data = await serve(), phone_call.tobytes()
    expected = await send_call(server, data)
    async with dial(server, f"/v1/audio?call=bad&{PHONE}") as bad:
        call = server.engine.calls["bad"].call
        monkeypatch.setattr(call, stage, None)
        await bad.send(data)
        good, events = await asyncio.gather(send_call(server, data), read_all(bad))
    assert good == expected
    assert ([event["type"] for event in events[-2:]], bad.close_code) == (
        ["error", "call_end"],
        1011,
    )
    assert not server.engine.calls


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("hello", "only text frame"),
        ("[" * 50_000, "only text frame"),
        (bytes(200_001), "over the limit"),
        (b"", "no audio came"),
    ],
    ids=["text", "nesting", "size", "idle"],
)
async def test_a_broken_rule_ends_the_call_with_its_turns_and_the_cause(
    serve, phone_call, message, cause
):
    server = await serve(max_frame_bytes=200_000, idle_seconds=1.5)
    async with dial(server, "/v1/events") as watcher, dial(server, f"/v1/audio?{PHONE}") as call:
        await call.send(phone_call.tobytes()[:200_000])
        await read_to("turn", call)
        await call.send(message)
        events = await read_to("call_end", watcher)
        await read_all(call)
    assert cause in events[-2]["message"]
    assert events[-1]["summary"]["duration"] == 6.25
    assert call.close_code in (1008, 1009)


async def test_a_full_server_refuses_clearly_and_recovers(serve):
    server = await serve(max_calls=2, max_subscribers=1)
    async with dial(server, "/v1/audio?rate=8000&call=a") as first, dial(server, "/v1/events"):
        assert (await refusal(server, "/v1/audio?rate=8000&call=a"))[0] == 409
        assert (await refusal(server, "/v1/events"))[0] == 503
        async with dial(server, "/v1/audio?rate=8000"):
            status, text = await refusal(server, "/v1/audio?rate=8000")
            assert (status, "full, with 2 call(s)" in text) == (503, True)
            assert await fetch(server, "/healthz") == (503, '{"status": "full"}')
            await first.send(END)
            await read_all(first)
            assert await fetch(server, "/healthz") == (200, '{"status": "ok"}')


async def test_a_server_that_is_running_late_takes_no_new_call(serve):
    server = await serve()
    server.engine.load.note_delay(60)
    assert server.engine.state(250) == "ok"
    for _ in range(20):
        server.engine.load.note_delay(1)
    assert "overloaded" in (await refusal(server, "/v1/audio?rate=8000"))[1]


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="open files are counted in /proc")
async def test_hundreds_of_calls_leave_memory_and_open_files_flat(serve, phone_call, monkeypatch):
    monkeypatch.setattr(hub, "ENDED_CALLS", 10)
    server, data, readings = await serve(), phone_call[: 2 * 8000].tobytes(), []
    monkeypatch.setattr(server.engine.load, "note_delay", lambda _: None)  # tracing is slow
    tracemalloc.start()
    for batch in range(3):
        for number in range(50):
            await send_call(server, data, f"call={batch}-{number}&{PHONE}", len(data))
        await asyncio.gather(*(send_call(server, data, PHONE, len(data)) for _ in range(50)))
        await asyncio.sleep(0.2)
        gc.collect()
        readings.append((tracemalloc.get_traced_memory()[0], len(os.listdir("/proc/self/fd"))))  # noqa: PTH208
    tracemalloc.stop()
    assert readings[2][1] == readings[1][1]
    assert readings[2][0] - readings[1][0] < 200_000  # one call's buffers are four times that


async def test_sigterm_lets_calls_finish_and_takes_no_new_ones(phone_call):
    with started("serve", "--drain-seconds", 4) as server:
        async with (
            dial(server, "/v1/events") as watcher,
            dial(server, f"/v1/audio?call=polite&{PHONE}") as polite,
            dial(server, f"/v1/audio?call=endless&{PHONE}") as endless,
        ):
            await endless.send(phone_call[: 2 * 8000].tobytes())
            server.send_signal(signal.SIGTERM)
            assert "draining 2" in server.stderr.readline()
            await asyncio.sleep(0.1)
            assert await fetch(server, "/healthz") == (503, '{"status": "draining"}')
            assert (await refusal(server, f"/v1/audio?{PHONE}"))[0] == 503
            await polite.send(phone_call.tobytes())
            await polite.send(END)
            whole, cut, watched = await asyncio.gather(*map(read_all, (polite, endless, watcher)))
        assert server.wait(20) == 0
    assert (whole[-1]["summary"]["duration"], polite.close_code) == (12, 1000)
    assert ([event["type"] for event in cut[-3:]], endless.close_code) == (
        ["turn", "error", "call_end"],
        1001,
    )
    assert len(watched) == len(whole) + len(cut)
