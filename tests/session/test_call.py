"""The Python API, on audio as it really comes."""

import json
import math
import tracemalloc

import numpy as np
import pytest
import soxr
from support import RATE, hear, stretches, turns

from streamer import StreamerError, Tracker, to_json
from streamer.dialogue.cell import HISTORY, DialogueState, make_inputs


def chances(found):
    return np.array([list(turn.probabilities.values()) for turn in found])


def test_a_call_gives_the_events_of_the_contract(tracker, example):
    events = hear(tracker, example)
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    assert (events[0].type, events[-1].type) == ("call_start", "call_end")
    found, last = turns(events), {}
    assert [turn.turn for turn in found] == list(range(1, len(found) + 1))
    assert stretches(found)[:3, 0].tolist() == [1, 0, 1]
    polarity = tracker.bundle.description.polarity
    for turn in found:
        assert turn.speaker == "AB"[turn.channel]
        assert sum(turn.probabilities.values()) == pytest.approx(1, abs=1e-3)
        assert turn.confidence == turn.probabilities[turn.emotion]
        expected = sum(polarity[label] * chance for label, chance in turn.probabilities.items())
        assert turn.sentiment == pytest.approx(expected, abs=1e-3)
        assert turn.shift == (last.get(turn.speaker, turn.emotion) != turn.emotion)
        last[turn.speaker] = turn.emotion
        assert all(0 < each.turn < turn.turn for each in turn.attended)
        assert len(turn.attended) == min(3, turn.turn - 1)
    pitch = [np.median([t.prosody.pitch_hz for t in found if t.channel == c]) for c in (0, 1)]
    assert 80 < pitch[0] < 150 < 170 < pitch[1] < 280  # a man, and a woman
    assert sum(speaker.turns for speaker in events[-1].summary.speakers) == len(found)
    assert json.loads(to_json(found[0])).keys() == {
        *("v", "type", "call", "seq", "turn", "channel", "speaker", "role", "start", "end"),
        "inputs",
        *("emotion", "confidence", "shift", "sentiment", "text", "probabilities", "prosody"),
        *("attended", "arousal", "language"),
    }


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100])
@pytest.mark.parametrize("chunk", [1, 160, 720, 20_805])
def test_chunking_changes_nothing(tracker, speech, rate, chunk):
    audio = soxr.resample(speech[: (2 if chunk == 1 else 12) * RATE], RATE, rate)
    whole = hear(tracker, audio, rate)
    assert turns(whole)
    assert hear(tracker, audio, rate, chunk) == whole


def test_later_audio_cannot_change_an_earlier_turn(tracker, example):
    early = turns(tracker.open_call(RATE, 2, call="c").push(example[: 15 * RATE]))
    assert len(early) > 2
    assert turns(hear(tracker, example))[: len(early)] == early


def test_sample_types_agree(tracker, speech):
    whole = (speech * 32768).astype(np.int16)
    expected = hear(tracker, whole)
    for audio in (whole.astype(np.int32) << 16, whole / np.float32(32768), whole / 32768):
        assert hear(tracker, audio) == expected


@pytest.mark.parametrize(("gain", "offset"), [(0.1, 0), (1, 0.3), (5, 0), (32768, 0)])
def test_level_and_offset_change_no_emotion(tracker, speech, gain, offset):
    expected, found = (turns(hear(tracker, a)) for a in (speech, speech * gain + offset))
    np.testing.assert_allclose(stretches(found), stretches(expected), atol=0.07)
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.probabilities == pytest.approx(theirs.probabilities, abs=0.05)
        assert ours.prosody.pitch_hz == pytest.approx(theirs.prosody.pitch_hz, rel=0.05)
        assert ours.prosody.loudness == pytest.approx(
            theirs.prosody.loudness * gain**0.66, rel=0.15
        )


def test_samples_that_are_not_numbers_are_silence(tracker, speech):
    broken, silenced = speech.astype(float), speech.copy()
    broken[::5000], broken[1::5000], broken[2::5000] = np.nan, -np.inf, 1e300
    silenced[~(np.abs(broken) < 2)] = 0
    assert hear(tracker, broken) == hear(tracker, silenced)


@pytest.mark.parametrize("milliseconds", [0, 10, 50])
def test_a_tiny_utterance_leaves_no_nan(tracker, speech, milliseconds):
    tiny = speech[RATE : RATE + milliseconds * 16]
    state = DialogueState(tracker.bundle.cell)
    for samples in (tiny, np.zeros(RATE, "f"), speech[RATE : 3 * RATE]):
        step = state.try_step(
            "A", make_inputs(tracker.bundle.extractor.measure(samples, RATE), None, math.inf)
        )
        assert all(np.isfinite(part).all() for part in step if part is not None)
        state.accept("A", step)
    assert turns(hear(tracker, tiny)) == []
    assert np.isfinite(chances(turns(hear(tracker, np.concatenate((tiny, speech)))))).all()


@pytest.mark.parametrize(
    ("gains", "delay_s", "channel"),
    [
        ((1, 1), 0, 0),
        ((0.9, 1), 0, 0),
        ((1, 0.2), 0.002, 0),
        ((0.15, 1), 0.25, 1),
        ((1, -0.3), 0.4, 0),
    ],
)
def test_a_copy_or_an_echo_is_not_a_second_speaker(tracker, speech, gains, delay_s, channel):
    audio = np.column_stack([speech * gain for gain in gains])
    audio[:, 1 - channel] = np.roll(audio[:, 1 - channel], round(delay_s * RATE))
    audio += np.random.default_rng(0).normal(0, 2e-4, audio.shape)
    found = turns(hear(tracker, audio, separate=True))
    assert {turn.channel for turn in found} == {channel}
    alone = stretches(turns(hear(tracker, speech)))
    np.testing.assert_allclose(stretches(found)[:, 1:], alone[:, 1:], atol=0.15)


def test_two_people_who_talk_at_once_are_both_heard(tracker, example):
    audio = np.column_stack((0.2 * example[5 * RATE : 17 * RATE, 0], example[: 12 * RATE, 1]))
    found = turns(hear(tracker, audio))
    for channel in (0, 1):
        alone = turns(hear(tracker, audio[:, channel]))
        assert [t.start for t in found if t.channel == channel] == [t.start for t in alone]


def test_interleaved_calls_equal_each_alone(tracker, example):
    audio = example[: 12 * RATE], example[12 * RATE : 24 * RATE]
    calls, events = [tracker.open_call(RATE, 2, call="c") for _ in audio], ([], [])
    for at in range(0, 12 * RATE, 4000):
        for call, own, samples in zip(calls, events, audio, strict=True):
            own += call.push(samples[at : at + 4000])
    for call, own, samples in zip(calls, events, audio, strict=True):
        assert own + call.end() == hear(tracker, samples)


def test_endless_speech_keeps_giving_turns_in_bounded_memory(tracker, speech):
    blocks = speech.reshape(-1, 800)
    unbroken = blocks[blocks.std(axis=1) > 0.01].reshape(-1)
    call, found, sizes = tracker.open_call(RATE), [], []
    tracemalloc.start()
    while call.seconds < 200:
        found += [(turn.start, turn.end) for turn in turns(call.push(unbroken))]
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    lengths = np.diff(found)
    assert 5 < np.median(lengths) <= lengths.max() <= 10
    assert lengths.sum() > 185
    assert sizes[-1] - sizes[len(sizes) // 4] < 200_000


def test_attention_reaches_back_only_so_far(tracker):
    state = DialogueState(tracker.bundle.cell)
    for _ in range(HISTORY + 10):
        state.accept("A", state.try_step("A", {}))
    assert state._history.shape[1] == HISTORY


def tones(pairs, on_s, off_s):
    seconds = np.arange(int(on_s * RATE)) / RATE
    beeps = [0.2 * np.sin(2 * np.pi * np.outer(seconds, pair)).sum(axis=1) for pair in pairs]
    return np.concatenate([np.pad(beep, (0, int(off_s * RATE))) for beep in beeps])


@pytest.mark.parametrize(
    "sound",
    [
        np.zeros(10 * RATE),
        np.random.default_rng(0).normal(0, 0.1, 10 * RATE),
        np.random.default_rng(0).normal(0, 0.002, 10 * RATE).cumsum(),
        tones([(440, 480)] * 3, 2, 4),
        tones([(400, 450)] * 8, 0.4, 0.2),
        tones(
            [(low, high) for low in (697, 770, 852, 941) for high in (1209, 1336, 1477)], 0.15, 0.1
        ),
        tones(
            [220 * 2 ** (n / 12) * np.array([1, 1.25, 1.5, 2]) for n in (0, 5, 7, 3) * 6], 0.4, 0
        ),
    ],
    ids=["silence", "hiss", "rumble", "ringing", "double ring", "keypad", "chords"],
)
def test_what_is_not_speech_gives_no_turn(tracker, sound):
    assert turns(hear(tracker, sound)) == []


def test_a_speaker_is_the_same_after_a_minute_of_silence(tracker, speech):
    found = turns(hear(tracker, np.concatenate((speech, np.zeros(60 * RATE, "f"), speech))))
    assert {turn.speaker for turn in found} == {"A"}
    before, after = np.split(stretches(found)[:, 1:], 2)
    np.testing.assert_allclose(after - 72, before, atol=0.1)


def test_lost_audio_is_a_gap_and_the_clock_stays_right(tracker, speech):
    call = tracker.open_call(RATE)
    events = call.push(speech[: 2 * RATE]) + call.skip(5) + call.push(speech) + call.end()
    at = [event.type for event in events].index("gap")
    assert (events[at].lost, events[at].seconds) == ("audio", 5)
    assert turns(events[:at])[-1].end == pytest.approx(2, abs=0.05)
    expected = [turn.start + 7 for turn in turns(hear(tracker, speech))]
    assert [turn.start for turn in turns(events[at:])] == pytest.approx(expected)


def test_agents_are_context_and_their_voices_are_never_measured(example):
    tracker, measured = Tracker(), []
    measure = tracker.bundle.extractor.measure
    tracker.bundle.extractor.measure = lambda *args: measured.append(args) or measure(*args)
    found = turns(hear(tracker, example, roles="Customer, Agent"))
    agent = [turn for turn in found if turn.role == "agent"]
    assert agent
    assert len(measured) == len(found) - len(agent)
    assert {(t.emotion, t.probabilities, t.prosody, t.shift, t.sentiment) for t in agent} == {
        (None,) * 5
    }
    customer = chances([turn for turn in found if turn.role == "customer"])
    assert not np.array_equal(customer, chances(turns(hear(tracker, example[:, 0]))))
    scored = turns(hear(Tracker(score_agents=True), example, roles=["customer", "agent"]))
    assert all(turn.emotion for turn in scored)


@pytest.mark.parametrize(
    ("details", "samples", "message"),
    [
        ({"rate": 100}, None, "rate is 100 Hz"),
        ({"channels": 0}, None, "0 channels"),
        ({"channels": 2, "roles": "agent"}, None, "1 role.* 2 channel"),
        ({"roles": "agnet"}, None, "agnet"),
        ({"call": "x" * 201}, None, "200 characters"),
        ({"channels": 2}, np.zeros((2, 100)), r"shape \(2, 100\)"),
        ({}, np.zeros(100, np.uint8), "uint8"),
    ],
)
def test_misuse_names_its_cause(tracker, details, samples, message):
    with pytest.raises(StreamerError, match=message):
        tracker.open_call(**details).push(samples)


def test_an_ended_call_takes_no_more(tracker):
    call = tracker.open_call()
    assert [event.type for event in call.end()] == ["call_start", "call_end"]
    assert call.end() == []
    with pytest.raises(StreamerError, match="has ended"):
        call.push(np.zeros(10))
