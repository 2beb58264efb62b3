"""Channels that carry one signal are a mixed line."""

import numpy as np
import pytest
import soundfile
from support import (
    END,
    EXAMPLE,
    RATE,
    dial,
    hear,
    json_lines,
    of_type,
    read_all,
    read_to,
    run,
    send_call,
    turns,
)

from streamer import StreamerError, Tracker

ROLES = "agent,customer"


@pytest.fixture(scope="module")
def mono(example):
    return example.sum(axis=1)


def who_spoke(events):
    return [(t.speaker, t.role, t.emotion is None, round(t.start)) for t in turns(events)]


def hiss(shape, level=3e-4):
    return np.random.default_rng(0).normal(0, level, shape)


@pytest.mark.parametrize("chunk", [None, 721])
def test_two_equal_channels_give_the_events_of_one(tracker, mono, chunk):
    stereo = np.column_stack((mono, mono))
    assert hear(tracker, stereo, chunk=chunk, roles=ROLES) == hear(tracker, mono, roles=ROLES)


@pytest.mark.parametrize("gains", [(1, 0.5), (0.25, 1), (1, -1), (-0.4, 1), (1, 0.9, -1, 0.7)])
def test_so_do_unequal_or_inverted_ones(tracker, mono, gains):
    audio = np.outer(mono, gains)
    events = hear(tracker, audio + hiss(audio.shape), roles=ROLES, speakers=2)
    assert events[0].mixed
    assert who_spoke(events) == who_spoke(hear(tracker, mono, roles=ROLES))


def test_so_do_two_microphones_of_one_phone_in_a_room(tracker, mono):
    rng, tail = np.random.default_rng(1), np.exp(-np.arange(2400) / 500)
    rooms = rng.normal(0, 0.022, (2, 2400)) * tail
    rooms[0, 0] = rooms[1, 5] = 1
    audio = np.column_stack([np.convolve(mono, room)[: len(mono)] for room in rooms])
    events = hear(tracker, audio)
    assert events[0].mixed
    assert {(turn.channel, turn.speaker) for turn in turns(events)} == {(0, "A"), (0, "B")}


@pytest.mark.parametrize(("bleed", "lag"), [(0.1, 0), (0.4, 60)])
def test_a_microphone_each_is_no_mixed_line_though_each_hears_both(tracker, example, bleed, lag):
    audio = example + bleed * np.roll(example[:, ::-1], lag, axis=0)
    events = hear(tracker, audio, roles="customer,agent")
    assert not events[0].mixed
    assert who_spoke(events) == who_spoke(hear(tracker, example, roles="customer,agent"))


@pytest.mark.parametrize("chunk", [None, 721])
def test_parties_get_their_channels_after_a_greeting_on_both(tracker, example, chunk):
    greeting = example[: 5 * RATE, [1, 1]]
    events = hear(tracker, np.concatenate((greeting, example)), chunk=chunk, roles="customer,agent")
    expected = turns(hear(tracker, example, roles="customer,agent"))
    found = [turn for turn in turns(events) if turn.start > 5]
    assert [(t.channel, t.role) for t in found] == [(t.channel, t.role) for t in expected]
    assert [t.start - 5 for t in found] == pytest.approx([t.start for t in expected], abs=0.07)


def test_the_layout_is_found_after_a_long_silence_and_a_gap(tracker, mono):
    call = tracker.open_call(RATE, 2, roles=ROLES)
    assert call.push(np.zeros((30 * RATE, 2))) + call.skip(4) == []
    start, gap, *rest = call.push(np.column_stack((mono, -mono))) + call.end()
    assert (start.mixed, gap.seconds, rest[0].start) == (True, 4, pytest.approx(34.6, abs=0.3))


def test_options_for_a_mixed_line_work_on_copies_and_are_refused_on_real_stereo(
    tracker, example, mono
):
    stereo = np.column_stack((mono, mono))
    assert hear(tracker, stereo, speakers=3) == hear(tracker, mono, speakers=3)
    call = tracker.open_call(RATE, 2, speakers=3)
    with pytest.raises(StreamerError, match="mix them"):
        call.push(example)
    assert [event.type for event in call.end("why")] == ["call_start", "error", "call_end"]


def test_an_inverted_sample_enrols_and_is_known_on_copies(example, mono, tmp_path):
    soundfile.write(tmp_path / "desk.wav", example[-12 * RATE :, [1, 1]] * (1, -1), RATE)
    tracker = Tracker(enroll={"desk:agent": tmp_path / "desk.wav"})
    found = turns(hear(tracker, np.column_stack((mono, mono))))
    assert {(t.speaker, t.emotion is None) for t in found} == {("desk", True), ("A", False)}


async def test_a_stream_of_copies_is_a_mixed_line(serve, mono):
    server, data = await serve(), np.column_stack((mono, mono)).tobytes()
    query = f"rate={RATE}&channels=2&encoding=f32le&roles={ROLES}"
    events = await send_call(server, data, query, size=64_000)
    assert events[0]["mixed"]
    assert {(t["role"], not t["emotion"]) for t in of_type("turn", events)} == {
        ("agent", True),
        ("customer", False),
    }


async def test_a_sender_may_wait_for_call_start_before_it_sends_copies(serve, mono):
    server = await serve(roles="customer,agent")
    async with dial(server, f"/v1/audio?rate={RATE}&channels=2&encoding=f32le") as socket:
        await read_to("call_start", socket)
        await socket.send(np.column_stack((mono, mono)).tobytes())
        await socket.send(END)
        events = await read_all(socket)
    assert {(t["speaker"], t["emotion"]) for t in of_type("turn", events)} == {
        ("A", None),
        ("B", None),
    }
    assert [speaker["role"] for speaker in events[-1]["summary"]["speakers"]] == [None, None]


def test_one_role_suits_a_stereo_memo_and_is_refused_by_name_for_two_parties(speech, tmp_path):
    soundfile.write(tmp_path / "memo.wav", np.column_stack((speech, speech)), RATE)
    result = run(EXAMPLE, tmp_path / "memo.wav", "--roles", "customer", "--json")
    found = of_type("turn", json_lines(result.stdout))
    assert {(turn["call"], turn["role"]) for turn in found} == {("memo", "customer")}
    assert (result.returncode, "call.flac: 1 role(s)" in result.stderr) == (1, True)
