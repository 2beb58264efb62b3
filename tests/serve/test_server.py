"""Calls and subscribers over real sockets."""

import asyncio
import json

import numpy as np
import pytest
import soundfile
from support import (
    END,
    EXAMPLE,
    PHONE,
    dial,
    fetch,
    hear,
    json_lines,
    of_type,
    play,
    read_all,
    read_to,
    refusal,
    run,
    send_call,
    started,
)

from streamer import to_json
from streamer.audio.encodings import ENCODINGS


def as_sent(events):
    return [json.loads(to_json(event)) for event in events]


@pytest.mark.parametrize("encoding", ENCODINGS)
async def test_a_socket_gives_the_events_of_the_api(serve, tracker, phone_call, tmp_path, encoding):
    subtype = {"s16le": "PCM_16", "f32le": "FLOAT", "mulaw": "ULAW", "alaw": "ALAW"}[encoding]
    details = {"format": "RAW", "subtype": subtype, "samplerate": 8000}
    soundfile.write(tmp_path / "raw", phone_call / 32768, **details)
    audio, _ = soundfile.read(tmp_path / "raw", channels=2, **details)
    query = f"call=c&rate=8000&channels=2&encoding={encoding}&roles=customer,agent"
    events = await send_call(await serve(), (tmp_path / "raw").read_bytes(), query)
    assert of_type("turn", events)
    assert events == as_sent(hear(tracker, audio, 8000, roles="customer,agent"))


async def test_calls_side_by_side_each_equal_that_call_alone(serve, tracker, phone_call):
    server, parts = await serve(), [np.roll(phone_call, 7001 * n, axis=0) for n in range(6)]
    sent = (
        send_call(server, part.tobytes(), f"call={n}&{PHONE}", 641) for n, part in enumerate(parts)
    )
    for part, events in zip(parts, await asyncio.gather(*sent), strict=True):
        assert [event | {"call": "c"} for event in events] == as_sent(hear(tracker, part, 8000))


async def test_filters(serve, phone_call):
    server = await serve()
    async with (
        dial(server, "/v1/events") as everything,
        dial(server, "/v1/events?call=a%2Fb%20%C3%A9&types=turn,alert,call_end") as some,
    ):
        other = await send_call(server, phone_call.tobytes())
        ours = await send_call(
            server, phone_call.tobytes(), f"call=a%2Fb%20%C3%A9&{PHONE}&types=turn"
        )
        assert await read_to("call_end", everything) == other
        assert (await read_to("call_end", some))[:-1] == ours
    assert {(event["type"], event["call"]) for event in ours} == {("turn", "a/b é")}


async def test_a_late_subscriber_gets_the_present_and_one_who_returns_misses_nothing(
    serve, phone_call
):
    server = await serve()
    async with dial(server, f"/v1/audio?call=c&{PHONE}") as call:
        await call.send(phone_call[: 5 * 8000].tobytes())
        events = await read_to("turn", call)
        async with dial(server, "/v1/events") as late:
            present = await read_to("turn", late)
        assert present[0] == events[0]
        await call.send(phone_call[5 * 8000 :].tobytes())
        await call.send(END)
        events += await read_all(call)
    async with dial(server, f"/v1/events?call=c&since={present[-1]['seq']}") as returning:
        assert await read_to("call_end", returning) == events[present[-1]["seq"] :]


async def test_audio_is_finished_after_its_sender_closes(serve, tracker, phone_call):
    server = await serve()
    async with dial(server, "/v1/events") as watcher:
        async with dial(server, f"/v1/audio?call=c&{PHONE}&types=call_end") as call:
            for block in np.array_split(np.tile(phone_call, (3, 1)), 200):
                await call.send(block.tobytes())
        expected = hear(tracker, np.tile(phone_call, (3, 1)), 8000)
        assert await read_to("call_end", watcher) == as_sent(expected)


async def test_partials_go_only_to_those_who_ask_and_change_nothing(serve, tracker, phone_call):
    server, audio = await serve(), phone_call[: 4 * 8000]
    async with (
        dial(server, "/v1/events?types=partial,call_end") as watcher,
        dial(server, f"/v1/audio?call=c&{PHONE}") as call,
    ):
        await play(call, audio)
        events, partials = await read_all(call), (await read_to("call_end", watcher))[:-1]
    assert events == as_sent(hear(tracker, audio, 8000))
    first = of_type("turn", events)[0]
    assert (partials[0]["turn"], partials[0]["start"]) == (1, first["start"])
    assert 1 <= partials[0]["end"] - partials[0]["start"] < first["end"] - first["start"]
    assert all(partial["emotion"] and "seq" not in partial for partial in partials)


async def test_partials_are_not_computed_unless_wanted_or_under_load(
    serve, phone_call, monkeypatch
):
    previews = []
    monkeypatch.setattr("streamer.session.call.Call.preview", lambda *_: previews.append(1) or [])
    server, data = await serve(), phone_call.tobytes()
    await send_call(server, data)
    assert not previews
    with monkeypatch.context() as loaded:
        loaded.setattr(server.engine.load, "usual_delay", lambda: 0.2)
        assert await send_call(server, data, f"{PHONE}&types=partial,turn")
    assert not previews
    async with dial(server, f"/v1/audio?{PHONE}&types=partial") as call:
        await play(call, phone_call[: 3 * 8000])
        await read_all(call)
    assert previews


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/v1/audio", "rate is needed"),
        ("/v1/audio?rate=8k", "rate must be a whole number"),
        ("/v1/audio?rate=5", "rate is 5 Hz"),
        ("/v1/audio?rate=8000&channels=0", "0 channels"),
        ("/v1/audio?rate=8000&channels=9", "the limit is 8"),
        ("/v1/audio?rate=8000&encoding=mp3", "encoding must be"),
        ("/v1/audio?rate=8000&role=agent", "unknown parameter 'role'"),
        ("/v1/audio?rate=8000&channels=3&roles=customer,agent", "2 role(s)"),
        (f"/v1/audio?rate=8000&call={'x' * 201}", "200 characters"),
        ("/v1/events?since=3", "since needs call"),
        ("/v1/events?call=c&since=-1", "since must be"),
        ("/v1/events?types=turns", "unknown type 'turns'"),
    ],
)
async def test_a_bad_request_is_told_why(serve, path, cause):
    server = await serve()
    status, text = await refusal(server, path)
    assert status == 400
    assert cause in text
    assert not server.engine.calls


async def test_metrics_count_turns_and_delay(serve, phone_call):
    async def read():
        lines = (await fetch(server, "/metrics"))[1].splitlines()
        return {
            name: float(value)
            for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")
        }

    server = await serve()
    before = await read()
    async with dial(server, f"/v1/audio?{PHONE}&types=turn") as call:
        assert (await read())["erc_calls"] == 1
        await play(call, phone_call[: 3 * 8000])
        count = len(await read_all(call))
    after = await read()
    assert count
    for name in ('erc_events_total{type="turn"}', "erc_turn_delay_seconds_count"):
        assert after[name] - before.get(name, 0) == count
    assert (after["erc_calls"], after["erc_queue_depth"]) == (0, 0)


def test_send_gives_what_the_file_gives():
    with started("serve", "--max-channels", 2) as server:
        arguments = EXAMPLE, "--json", "--roles", "customer,agent"
        sent = run("send", *arguments, server.url)
        refused = run("send", EXAMPLE, server.url, "--roles", "agent")
    assert (sent.returncode, json_lines(sent.stdout)) == (0, json_lines(run(*arguments).stdout))
    assert (refused.returncode, "refused the call: 1 role(s)" in refused.stderr) == (1, True)
    assert "cannot reach 127.0.0.1" in run("send", EXAMPLE, server.url).stderr


@pytest.mark.parametrize(("model", "times"), [("default", 1), ("open", 0)])
def test_a_model_that_bars_commercial_use_says_so_once(model, times):
    with started("serve", "--model", model) as server:
        said = server.greeting
    assert (said.count("commercial use"), said.count("--model open")) == (times, times)


async def test_a_flush_frame_gives_what_it_gives_in_python(serve, tracker, phone_call):
    first, second = np.array_split(phone_call, 2)
    call = tracker.open_call(8000, 2, call="c")
    expected = call.push(first) + call.flush() + call.push(second) + call.end()
    async with dial(await serve(), f"/v1/audio?call=c&{PHONE}") as socket:
        for frame in (first.tobytes(), '{"type":"flush"}', second.tobytes(), END):
            await socket.send(frame)
        assert await read_all(socket) == [json.loads(to_json(event)) for event in expected]
    assert expected != hear(tracker, phone_call, 8000)
