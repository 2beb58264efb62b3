"""Each phone platform's framing gives the turns that the same audio does in a file."""

import asyncio
import json

import framing
import numpy as np
import pytest
from framing import genesys, genesys_open
from platforms import LEGS, as_a_file, comparable, pour, watch
from support import dial, free_port, read_all, read_to

from streamer.serve.ingest import routes

ODD = (77, 1, 1603, 160, 331)


@pytest.mark.parametrize("sizes", [(160,), ODD], ids=["usual", "odd"])
@pytest.mark.parametrize("platform", ["twilio", "audiohook", "jambonz", "asterisk", "audiosocket"])
async def test_each_framing_gives_the_file_s_turns(serve, tracker, bank, platform, sizes):
    async def leg(side):
        _, writer = await asyncio.open_connection("127.0.0.1", port)
        for _, piece in framing.cut(framing.audiosocket(bank, side, sizes), (1, 2, 4001)):
            writer.write(piece)
            await writer.drain()
        writer.close()
        await writer.wait_closed()

    server = await serve(audiosocket_port=(port := free_port()))
    if platform == "audiosocket":
        senders = leg(0), leg(1)
    elif platform == "asterisk":
        senders = [pour(server, LEGS[n], framing.asterisk(bank, n, sizes)) for n in (0, 1)]
    else:
        senders = [pour(server, f"/v1/{platform}", getattr(framing, platform)(bank, sizes))]
    events = await watch(server, *senders)
    assert comparable(events) == as_a_file(tracker, bank)
    assert "5550100" not in json.dumps(events)


async def test_twilio_places_late_repeated_and_missing_frames_by_their_time(serve, tracker, bank):
    rng, (*opening, stop) = np.random.default_rng(0), framing.twilio(bank)
    opening, media, holed = opening[:5], opening[5:], bank.copy()
    arrivals = []
    for index, message in enumerate(media, 2):
        if rng.random() < 0.01 and index < len(media) - 50:
            holed[index // 2 * 160 :][:160, index % 2] = 0xFF
            continue
        late = 60 * (index % 2) + rng.integers(20) * (rng.random() < 0.1)
        arrivals += [(index + late, message)] * (1 + (rng.random() < 0.01))
    messages = [*opening, *(message for _, message in sorted(arrivals)), stop]
    server = await serve()
    events = await watch(server, pour(server, "/v1/twilio", messages))
    assert comparable(events) == as_a_file(tracker, holed)


async def test_freeswitch_takes_its_format_from_the_address(serve, tracker, codes):
    server, path = await serve(), "/v1/jambonz?sampleRate=8000&mixType=stereo&call=fs"
    events = await watch(server, pour(server, path, ["any text", *framing.jambonz(codes)[2:]]))
    assert (events[0]["call"], comparable(events)) == ("fs", as_a_file(tracker, codes))
    async with dial(server, "/v1/jambonz", subprotocols=["audio.jambonz.org"]) as socket:
        await socket.send(b"audio of no known rate")
        await read_all(socket)
    assert (socket.subprotocol, "sampleRate" in socket.close_reason) == ("audio.jambonz.org", True)


async def test_audiohook_negotiates_either_order_and_reports_a_pause(serve, tracker, codes):
    server, order = await serve(), ("internal", "external")
    first, *frames, _ = framing.audiohook(codes, ODD, order)
    pause = genesys("paused", 3), genesys("resumed", 4, start="PT12S", discarded="PT8.5S")
    messages = [first, *frames, genesys("ping", 2), *pause, genesys("close", 5)]
    async with dial(server, "/v1/events") as watcher:
        replies = await pour(server, "/v1/audiohook", messages)
        events = await read_to("call_end", watcher)
    assert [(r["type"], r["seq"], r["clientseq"]) for r in replies] == [
        ("opened", 1, 1),
        ("pong", 2, 2),
        ("closed", 3, 5),
    ]
    assert replies[0]["parameters"]["media"] == [framing.offer(*order)]
    assert comparable(events) == as_a_file(tracker, codes)
    assert (events[-2]["seconds"], events[-1]["summary"]["duration"]) == (8.5, 20.5)


async def test_a_probe_is_answered_and_is_no_call(serve):
    server = await serve()
    probe = [genesys_open("00000000-0000-0000-0000-000000000000"), genesys("close", 2)]
    assert [r["type"] for r in await pour(server, "/v1/audiohook", probe)] == ["opened", "closed"]
    assert server.hub.logs() == []


async def test_pings_are_answered_while_scoring_stands_still(serve, codes):
    server = await serve()
    async with server.engine.load.background, dial(server, "/v1/audiohook") as socket:
        for message in [*framing.audiohook(np.tile(codes, (4, 1)))[:-1], genesys("ping", 2)]:
            await socket.send(message)
        await read_to("pong", socket)
        assert server.engine.calls["CA1"].call.seconds < 48


async def test_audiohook_is_told_to_disconnect_and_then_closed(serve):
    server = await serve(idle_seconds=0.2)
    async with dial(server, "/v1/audiohook") as socket:
        await socket.send(genesys_open())
        assert "no audio" in (await read_to("disconnect", socket))[-1]["parameters"]["info"]
        await socket.send(genesys("close", 2, reason="disconnect"))
        assert [reply["type"] for reply in await read_all(socket)] == ["closed"]


async def test_a_busy_server_reads_twilio_less_often_and_loses_nothing(
    serve, tracker, bank, monkeypatch
):
    monkeypatch.setattr(routes, "_BUSY_CALLS", 0)
    server = await serve()
    events = await watch(server, pour(server, "/v1/twilio", framing.twilio(bank)))
    assert comparable(events) == as_a_file(tracker, bank)
