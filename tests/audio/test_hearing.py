"""The detector, the segmenter and the raw encodings."""

import io

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from streamer.audio import segmenter, silero
from streamer.audio.encodings import ENCODINGS
from streamer.audio.frames import Framer
from streamer.audio.segmenter import Closed, Opened, Segmenter
from streamer.audio.vad import VadState, detect
from streamer.inference import open_network


def test_our_graph_computes_what_silero_does(phone_call):
    audio = np.pad(phone_call[:, 1] / np.float32(32768), (32, 0))
    frames = np.lib.stride_tricks.sliding_window_view(audio, 288)[::256, None].copy()
    stock, state, expected = open_network(silero.stock_model()), np.zeros((2, 1, 128), "f"), []
    for frame in frames:
        chance, state = stock.run(None, {"input": frame, "state": state, "sr": np.array(8000)})
        expected.append(chance[0])
    blank = np.zeros((1, 1, 128), "f")
    ours = open_network(silero.build_graph(8000, lowering=1, leak=0))
    chances = ours.run(
        None,
        {"audio": frames[:, 0], "order": np.arange(len(frames))[:, None], "h": blank, "c": blank},
    )[0]
    assert chances.min() < 0.1 < 0.9 < chances.max()
    np.testing.assert_allclose(chances, expected, atol=1e-3)


def test_calls_in_one_batch_do_not_touch_each_other(phone_call):
    frames = Framer(8000, 2).push(phone_call)
    calls = [frames[:60], frames[100:160], frames[200:260, :1]]
    states = [VadState(8000, call.shape[1]) for call in calls]
    steps = [
        detect([(state, call[at : at + 3]) for state, call in zip(states, calls, strict=True)])
        for at in range(0, 60, 3)
    ]
    for index, call in enumerate(calls):
        (alone,) = detect([(VadState(8000, call.shape[1]), call)])
        together = np.concatenate([step[index].chance for step in steps])
        np.testing.assert_allclose(together, alone.chance, atol=1e-4)


def segment(chances, powers=None):
    machine = Segmenter()
    marks = [
        machine.step(*frame) for frame in zip(chances, powers or [1.0] * len(chances), strict=True)
    ]
    return [(frame, mark) for frame, mark in enumerate([*marks, machine.close()], 1) if mark]


def test_a_turn_is_its_speech_without_the_closing_pause():
    marks = segment([0] * 5 + [1] * 10 + [0] * 7 + [1] * 3 + [0] * 20)
    assert marks == [(9, Opened(5)), (33, Closed(5, 25))]


def test_a_click_is_not_a_turn():
    assert segment([0, 1, 1, 1] + [0] * 20) == []


def test_long_speech_is_cut_at_its_first_dip_after_six_seconds():
    powers = [1.0] * 100 + [1e-4] * 4 + [1.0] * 120 + [1e-4] * 4 + [1.0] * 50
    closed = [mark for _, mark in segment([1] * len(powers), powers) if isinstance(mark, Closed)]
    assert closed == [Closed(0, 224), Closed(227, 278)]


def test_speech_with_no_dip_is_cut_at_its_quietest_and_none_is_lost():
    powers = [1.0] * 300 + [0.5] + [1.0] * 99
    closed = [mark for _, mark in segment([1] * 400, powers) if isinstance(mark, Closed)]
    assert closed == [Closed(0, 301), Closed(301, 400)]


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1), st.integers(1, 400)), max_size=30))
def test_turns_are_ordered_bounded_and_prompt(runs):
    chances = [chance for chance, _, length in runs for _ in range(length)]
    powers = [power for _, power, length in runs for _ in range(length)]
    last_end = 0
    for frame, mark in segment(chances, powers):
        if isinstance(mark, Closed):
            assert last_end <= mark.start < mark.end <= mark.start + segmenter.MAX_SPEECH
            assert 0 <= frame - mark.end <= segmenter.FORCED_CUT_REACH
            last_end = mark.end


@pytest.mark.parametrize(("name", "subtype"), [("mulaw", "ULAW"), ("alaw", "ALAW")])
def test_companded_codes_match_libsndfile(name, subtype):
    codes = bytes(range(256))
    expected, _ = soundfile.read(
        io.BytesIO(codes), dtype="int16", format="RAW", subtype=subtype, samplerate=8000, channels=1
    )
    np.testing.assert_array_equal(ENCODINGS[name].decode(codes, 1)[:, 0], expected)
