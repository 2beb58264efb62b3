import asyncio
import base64
import hmac
import json
import random
import time
from contextlib import suppress
from itertools import product

import framing
import numpy as np
import pytest
import soundfile
from framing import KEY, SECRET, genesys, genesys_headers, genesys_open, linear
from hypothesis import given
from hypothesis import strategies as st
from support import dial, free_port, hear, of_type, read_all, read_to, refusal, send_call
from websockets.exceptions import ConnectionClosed

from streamer import to_json
from streamer.audio.vad_events import Lost
from streamer.errors import InputError
from streamer.serve.ingest import routes
from streamer.serve.ingest.asterisk import Asterisk
from streamer.serve.ingest.audiohook import AudioHook
from streamer.serve.ingest.audiosocket import AudioSocket
from streamer.serve.ingest.jambonz import Jambonz
from streamer.serve.ingest.tracks import Tracks
from streamer.serve.ingest.twilio import Twilio

ODD = (77, 1, 1603, 160, 331)
TOKEN = "t" * 32
LEGS = [f"/v1/asterisk?call=CA1&role={role}" for role in ("customer", "agent")]


@pytest.fixture(scope="module")
def bank(data):
    return framing.to_mulaw(soundfile.read(data / "calls" / "bank.wav", dtype="int16")[0])


@pytest.fixture(scope="module")
def codes(phone_call):
    return framing.to_mulaw(phone_call)


def as_a_file(tracker, codes, roles="customer,agent"):
    events = hear(tracker, linear(codes), 8000, roles=roles)
    return comparable([json.loads(to_json(event)) for event in events])


def comparable(events):
    assert of_type("turn", events)
    return [turn | {"call": ""} for turn in of_type("turn", events)]


async def pour(server, path, messages, **details):
    """Give what the server said."""
    async with dial(server, path, **details) as socket:
        with suppress(ConnectionClosed):
            for message in messages:
                await socket.send(message)
        return await read_all(socket) if "audiohook" in path else []


async def watch(server, *senders):
    async with dial(server, "/v1/events") as watcher:
        return (await asyncio.gather(read_to("call_end", watcher), *senders))[0]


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


async def test_roles_can_be_swapped_and_only_chosen_metadata_passes(serve, codes):
    server = await serve(metadata=("queue", "Agent", "account"))
    parameters = {
        "Roles": "Agent,customer",
        "Queue": "20045678",
        "agent": 10023456,
        "account": "+1 555 010 0123",
        "x": "y",
    }
    start, *_ = await watch(server, pour(server, "/v1/twilio", framing.twilio(codes, **parameters)))
    assert start["call"] == "CA1"
    assert start["metadata"] == {"queue": "20045678", "Agent": "10023456", "account": "[number]"}
    assert [party["role"] for party in start["parties"]] == ["agent", "customer"]
    server = await serve(roles="agent,customer")
    alone = framing.twilio(codes, tracks=("inbound",))
    start, *_ = await watch(server, pour(server, "/v1/twilio", alone))
    assert [(party["role"], party["scored"]) for party in start["parties"]] == [("agent", False)]


async def test_freeswitch_takes_its_format_from_the_address(serve, tracker, codes):
    server, path = await serve(), "/v1/jambonz?sampleRate=8000&mixType=stereo&call=fs"
    events = await watch(server, pour(server, path, ["any text", *framing.jambonz(codes)[2:]]))
    assert (events[0]["call"], comparable(events)) == ("fs", as_a_file(tracker, codes))
    async with dial(server, "/v1/jambonz", subprotocols=["audio.jambonz.org"]) as socket:
        await socket.send(b"audio of no known rate")
        await read_all(socket)
    assert (socket.subprotocol, "sampleRate" in socket.close_reason) == ("audio.jambonz.org", True)


async def test_a_leg_whose_partner_never_comes_is_still_heard(serve, tracker, codes):
    server, alone = await serve(), codes.copy()
    alone[:, 1] = 0xFF
    events = await watch(server, pour(server, LEGS[0], framing.asterisk(codes, 0)))
    assert comparable(events) == as_a_file(tracker, alone)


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


@pytest.mark.parametrize("port", ["", ":443", ":8443"])
async def test_twilio_s_signature_is_checked(serve, port):
    address = f"wss://erc.example.com{port}/v1/twilio"
    server = await serve(twilio_token="auth", twilio_url=address, watch_token=TOKEN)

    def signed(token, url):
        signature = base64.b64encode(hmac.digest(token, url.encode(), "sha1")).decode()
        return {"additional_headers": {"X-Twilio-Signature": signature}}

    for signed_port, end in product(("", port or ":443"), ("", "/")):
        url = f"wss://erc.example.com{signed_port}/v1/twilio{end}"
        await pour(server, "/v1/twilio", [], **signed(b"auth", url))
    others = address + "2", "wss://erc.example.com:9/v1/twilio"
    for wrong in ({}, signed(b"other", address), *(signed(b"auth", url) for url in others)):
        assert (await refusal(server, "/v1/twilio", **wrong))[0] == 403


async def test_wrong_stale_and_replayed_genesys_signatures_are_refused(serve):
    server = await serve(genesys_key=KEY, genesys_secret=SECRET)
    host, now = server.url.removeprefix("ws://"), time.time()
    good = genesys_headers(host, now)
    await pour(
        server, "/v1/audiohook", framing.audiohook(np.zeros((1, 2), "u1")), additional_headers=good
    )
    for headers, cause in (
        (good, "used before"),
        (genesys_headers(host, now - 60, "o" * 24), "too old"),
        (genesys_headers(host, now, "p" * 24, "b3RoZXI="), "wrong"),
        (genesys_headers(host, now, "q" * 24) | {"audiohook-session-id": "other"}, "wrong"),
        ({}, "not signed"),
    ):
        status, text = await refusal(server, "/v1/audiohook", additional_headers=headers)
        assert (status, cause in text) == (401, True)


@pytest.mark.parametrize("path", ["/v1/twilio", "/v1/audiohook", "/v1/jambonz", "/v1/asterisk"])
async def test_through_a_proxy_or_with_tokens_a_platform_must_prove_itself(serve, path):
    relayed = {"X-Forwarded-For": "192.0.2.1"}
    assert (await refusal(await serve(), path, additional_headers=relayed))[0] == 403
    server = await serve(send_token=TOKEN)
    assert (await refusal(server, path))[0] in (401, 403)
    if path in ("/v1/jambonz", "/v1/asterisk"):
        basic = "Basic " + base64.b64encode(f"pbx:{TOKEN}".encode()).decode()
        await pour(server, path, [], additional_headers={"Authorization": basic})


async def test_audiosocket_takes_only_the_allowed_addresses(serve, codes):
    server = await serve(
        audiosocket_port=(port := free_port()), audiosocket_allow=("192.0.2.0/24",)
    )
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(framing.audiosocket(codes[:800], 0))
    with suppress(ConnectionError):
        assert await reader.read() == b""
    writer.close()
    assert server.hub.logs() == []


def damage(messages, rng):
    """The same messages, with a few cut, swapped, retyped or filled with odd values."""
    odd = [None, -1, 10**30, 1e308, "", "\ud800", "9" * 30, [], {}, [[]], True, "PT1e9S"]

    def spoil(value):
        if isinstance(value, dict) and value and rng.random() < 0.8:
            return value | {(key := rng.choice([*value])): spoil(value[key])}
        if isinstance(value, list) and value and rng.random() < 0.7:
            return [spoil(value[0]), *value]
        return rng.choice(odd)

    messages = [*messages]
    for _ in range(3):
        at = rng.randrange(len(messages))
        whole = messages[at]
        choices = [whole[: rng.randrange(len(whole) + 1)], rng.choice(messages), rng.randbytes(9)]
        with suppress(ValueError, TypeError, RecursionError):
            choices += [json.dumps(spoil(json.loads(whole)))] * 6
        messages[at] = rng.choice([*choices, "[" * 5000])
    return messages


def short_calls():
    codes = np.full((480, 2), 0x55, "u1")
    paused = genesys("discarded", 2, start="PT1S", discarded="PT1S")
    return {
        "/v1/twilio": (Twilio, framing.twilio(codes, queue="q")),
        "/v1/audiohook": (
            AudioHook,
            [genesys_open(), codes.tobytes(), paused, genesys("close", 3)],
        ),
        "/v1/jambonz": (lambda: Jambonz({}), framing.jambonz(codes, roles="none", queue="q")),
        LEGS[0]: (lambda: Asterisk({}), framing.asterisk(codes, 0)),
    }


@given(st.randoms(use_true_random=True), st.binary())
def test_a_malformed_message_is_only_ever_an_input_error(rng, junk):
    stream = framing.audiosocket(np.zeros((480, 2), "u1"), 0)
    at = rng.randrange(len(stream))
    for make, messages in (*short_calls().values(), (AudioSocket, None)):
        platform, actions = make(), []
        for message in damage(messages, rng) if messages else (stream[:at], junk, stream[at:]):
            with suppress(InputError):
                actions += platform.receive(message)
        actions += platform.finish("why")
        assert sum(len(action) for action in actions if isinstance(action, bytes)) < 100_000


async def test_malformed_messages_harm_no_other_call(serve, phone_call, caplog):
    server, rng = await serve(), random.Random(0)
    expected = await send_call(server, phone_call.tobytes())

    async def misbehave():
        for path, (_, messages) in [*short_calls().items()] * 25:
            async with dial(server, path, close_timeout=0.05) as socket:
                with suppress(ConnectionClosed):
                    for message in damage(messages, rng):
                        await socket.send(message)

    events, _ = await asyncio.gather(send_call(server, phone_call.tobytes(), size=97), misbehave())
    assert events == expected
    await asyncio.wait_for(server.engine.drain(), 20)
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 20_000), st.integers(0, 900)), max_size=40))
def test_tracks_keep_the_clock_whatever_comes(frames):
    tracks, given = Tracks(2, 8000, "mulaw"), []
    for index, at_ms, size in frames:
        given += tracks.add(index, bytes(size), at_ms / 1000)
    given += tracks.flush()
    seconds = sum(g.seconds if isinstance(g, Lost) else len(g) / 16_000 for g in given)
    latest = max((at_ms / 1000 + size / 8000 for _, at_ms, size in frames), default=0)
    assert seconds == pytest.approx(latest, abs=0.02)


AGENT_FIRST, CUSTOMER_FIRST = ["agent", "customer"], ["customer", "agent"]
SHORT = np.full((480, 2), 0x55, "u1")


@pytest.mark.parametrize(
    ("default", "platform", "attributes", "expected"),
    [
        ("", "twilio", {"Direction": "outbound-api"}, AGENT_FIRST),
        ("", "twilio", {"direction": "inbound"}, CUSTOMER_FIRST),
        ("", "twilio", {"Role": "Agent"}, AGENT_FIRST),
        ("", "twilio", {"role": "agent", "tracks": ("outbound",)}, ["agent"]),
        ("", "twilio", {"roles": "customer", "tracks": ("outbound",)}, ["customer"]),
        ("agent,customer", "twilio", {"ROLES": "customer,agent"}, CUSTOMER_FIRST),
        ("agent,customer", "jambonz", {"direction": "outbound"}, AGENT_FIRST),
        ("customer,agent", "jambonz", {"direction": "outbound"}, AGENT_FIRST),
        ("", "jambonz", {"direction": "outbound", "parentCallSid": "CA0"}, CUSTOMER_FIRST),
        ("", "jambonz", {"direction": "outbound", "Roles": CUSTOMER_FIRST}, CUSTOMER_FIRST),
        ("agent,customer", "audiohook", {}, CUSTOMER_FIRST),
    ],
)
async def test_what_the_sender_states_wins(serve, default, platform, attributes, expected):
    server = await serve(roles=default)
    messages = getattr(framing, platform)(SHORT, **attributes)
    start, *_ = await watch(server, pour(server, f"/v1/{platform}", messages))
    assert [party["role"] for party in start["parties"]] == expected


@pytest.mark.parametrize("default", ["agent,customer", "none"])
async def test_an_asterisk_leg_has_the_role_that_it_states(serve, codes, default):
    server, path = await serve(roles=default), "/v1/asterisk?call=c&Role=AGENT"
    events = await watch(server, pour(server, path, framing.asterisk(codes, 1)))
    assert {(t["role"], t["emotion"]) for t in of_type("turn", events)} == {("agent", None)}


@pytest.mark.parametrize(("roles", "scored"), [("", False), ("none", True)])
async def test_a_mix_of_both_sides_has_staff_in_it(serve, codes, roles, scored):
    server, messages = await serve(), framing.jambonz(codes[:, 1], mixType="mixed", roles=roles)
    events = await watch(server, pour(server, "/v1/jambonz", messages))
    assert {bool(turn["emotion"]) for turn in of_type("turn", events)} == {scored}
    assert bool(of_type("notice", events)) != scored


async def test_a_leg_on_hold_does_not_end_the_call(serve, codes):
    async def talk():
        async with dial(server, LEGS[1]) as held, dial(server, LEGS[0]) as speaking:
            await held.send(framing.asterisk(codes, 1)[0])
            for message in framing.asterisk(codes[:3200], 0):
                await speaking.send(message)
                await asyncio.sleep(0.1)

    server = await serve(idle_seconds=1)
    events = await watch(server, talk())
    assert (of_type("error", events), events[-1]["summary"]["duration"]) == ([], 0.4)


async def test_legs_that_are_held_up_or_have_not_begun_are_not_idle(serve, codes):
    server = await serve(idle_seconds=0.3, audiosocket_port=(port := free_port()))
    long_call = np.tile(codes, (2, 1))

    async def talk():
        (_, customer), (held, agent) = [
            await asyncio.open_connection("127.0.0.1", port) for _ in range(2)
        ]
        async with server.engine.load.background:  # scoring stands still
            customer.write(framing.audiosocket(long_call, 0))
            agent.write(framing.audiosocket(long_call[:0], 1))
            await asyncio.sleep(3)  # past the wait for the other leg, and on into back-pressure
            assert not held.at_eof()
        for writer in (customer, agent):
            writer.close()

    events = await watch(server, talk())
    assert (of_type("error", events), events[-1]["summary"]["duration"]) == ([], 24)


async def test_a_call_whose_legs_are_both_silent_ends(serve, codes):
    server = await serve(idle_seconds=0.2)
    async with dial(server, LEGS[0]) as one, dial(server, LEGS[1]) as other:
        starts = [leg.send(framing.asterisk(codes, 0)[0]) for leg in (one, other)]
        events = await watch(server, *starts)
    assert "no audio" in of_type("error", events)[0]["message"]


@pytest.mark.parametrize(
    ("more", "call"),
    [({}, "CA1"), ({"parentCallSid": "CA0"}, "CA0"), ({"parentCallSid": "CA0", "call": "c"}, "c")],
)
async def test_inside_dial_the_call_is_the_parent(serve, more, call):
    server = await serve()
    start, *_ = await watch(server, pour(server, "/v1/jambonz", framing.jambonz(SHORT, **more)))
    assert start["call"] == call


@pytest.mark.parametrize("origin", ["ws://127.0.0.1:8765", "wss://erc.example.com:443"])
async def test_freeswitch_s_modules_connect_with_no_warning(serve, origin, caplog):
    server, path = await serve(send_token=TOKEN), "/v1/jambonz"
    details = {"origin": origin, "subprotocols": ["audio.drachtio.org"]}
    async with dial(server, f"{path}?token={TOKEN}", **details) as socket:
        assert socket.subprotocol == "audio.drachtio.org"
    assert (await refusal(server, path, **details))[0] == 401
    assert caplog.messages == []


async def test_a_busy_server_reads_twilio_less_often_and_loses_nothing(
    serve, tracker, bank, monkeypatch
):
    monkeypatch.setattr(routes, "_BUSY_CALLS", 0)
    server = await serve()
    events = await watch(server, pour(server, "/v1/twilio", framing.twilio(bank)))
    assert comparable(events) == as_a_file(tracker, bank)
