"""The VAD, the segmenter and the raw encodings."""

import io
import zipfile

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from support import ROOT, run, unavailable

from streamer.audio import segmenter
from streamer.audio.encodings import ENCODINGS
from streamer.audio.frames import Framer, to_float
from streamer.audio.segmenter import Closed, Opened, Segmenter
from streamer.audio.vad import VadState, context_size, detect, load_network, network_path
from streamer.errors import InputError
from streamer.inference import open_network, shipped_folder
from streamer.training.recipe import read_recipe
from streamer.training.stages.vad import build_graph, read_release

VAD_RECIPE = read_recipe(shipped_folder() / "vad.toml")


@pytest.fixture(scope="module")
def silero_wheel():
    if not (wheel := ROOT / ".cache" / VAD_RECIPE.wheel).is_file():
        version = wheel.name.split("-")[1]
        unavailable(f"run `pip download --no-deps --dest .cache silero-vad=={version}`")
    return wheel


def speech_probabilities(network, wave, rate):
    """Of each frame of one channel, with no gain control."""
    size, context = rate * 32 // 1000, context_size(rate)
    frames = sliding_window_view(np.pad(wave, (context, 0)), size + context)[::size].copy()
    blank, order = np.zeros((1, 1, 128), "f"), np.arange(len(frames))[:, None]
    return network.run(None, {"audio": frames, "order": order, "h": blank, "c": blank})[0]


def test_our_graph_computes_what_silero_does(silero_wheel, phone_call):
    model, wave = read_release(silero_wheel, VAD_RECIPE.sha256).model, to_float(phone_call[:, 1])
    stock, state, expected = open_network(model), np.zeros((2, 1, 128), "f"), []
    for frame in sliding_window_view(np.pad(wave, (32, 0)), 288)[::256, None].copy():
        probability, state = stock.run(None, {"input": frame, "state": state, "sr": np.array(8000)})
        expected.append(probability[0])
    ours = open_network(build_graph(model, 8000, forget_bias=0))
    probabilities = speech_probabilities(ours, wave, 8000)
    assert probabilities.min() < 0.1 < 0.9 < probabilities.max()
    np.testing.assert_allclose(probabilities, expected, atol=1e-3)


def test_the_recipe_makes_the_shipped_files_without_torch(silero_wheel, speech, tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    places = "--data", silero_wheel.parent, "--out", tmp_path
    result = run("train", "vad", *places, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    for rate, wave in ((8000, speech[::2]), (16_000, speech)):
        remade = open_network(str(network_path(tmp_path, rate)))
        np.testing.assert_allclose(
            speech_probabilities(remade, wave, rate),
            speech_probabilities(load_network(rate), wave, rate),
            atol=1e-5,
        )
    remade, shipped = (models / "vad" / "LICENSE" for models in (tmp_path, shipped_folder()))
    assert "Silero Team" in remade.read_text() == shipped.read_text()


def test_any_other_wheel_is_refused_by_name(tmp_path):
    wheel = tmp_path / VAD_RECIPE.wheel

    def refusal():
        with pytest.raises(InputError, match=wheel.name) as caught:
            read_release(wheel, VAD_RECIPE.sha256)
        return str(caught.value)

    assert "is missing" in refusal()
    wheel.write_text("not an archive")
    assert "is damaged" in refusal()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("silero_vad/data/silero_vad.onnx", "other weights")
        archive.writestr(wheel.name.replace("-py3-none-any.whl", ".dist-info/licenses/LICENSE"), "")
    assert "sha256" in refusal()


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
        together = np.concatenate([step[index].probability for step in steps])
        np.testing.assert_allclose(together, alone.probability, atol=1e-4)


def segment(probabilities, powers=None):
    machine = Segmenter()
    marks = [
        machine.step(*frame)
        for frame in zip(probabilities, powers or [1.0] * len(probabilities), strict=True)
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
    probabilities = [probability for probability, _, length in runs for _ in range(length)]
    powers = [power for _, power, length in runs for _ in range(length)]
    last_end = 0
    for frame, mark in segment(probabilities, powers):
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
