"""Malformed messages from phone platforms."""

import asyncio
import json
import random
from contextlib import suppress

import framing
import numpy as np
import pytest
from framing import genesys, genesys_open
from hypothesis import given
from hypothesis import strategies as st
from platforms import LEGS
from support import dial, send_call
from websockets.exceptions import ConnectionClosed

from streamer.audio.vad_events import Lost
from streamer.errors import InputError
from streamer.serve.ingest.asterisk import Asterisk
from streamer.serve.ingest.audiohook import AudioHook
from streamer.serve.ingest.audiosocket import AudioSocket
from streamer.serve.ingest.jambonz import Jambonz
from streamer.serve.ingest.tracks import Tracks
from streamer.serve.ingest.twilio import Twilio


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
