import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import EXAMPLE, RATE, ROOT, hear, json_lines, of_type, turns

from streamer import Tracker
from streamer.bundle import load_bundle
from streamer.dialogue.cell import DialogueState, make_inputs
from streamer.errors import BundleError
from streamer.inference import shipped_folder

ENCODER_OF_0_2_0 = "248ae3486d770489b79232d347df09699fe95d927501fe41fac698d421cf6c0b"
RELEASED = ROOT / "tests" / "bundles"


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(shipped_folder() / "default", tmp_path / "mine")


def test_a_copied_bundle_loads(copy):
    assert load_bundle(copy).description == load_bundle("default").description


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2, "labels": 7}, "version 2"),
        ({"labels": ["neutral", "angry"]}, "its labels"),
        ({"labels": ["happy", "neutral", "sad", "angry", "fearful", "disgusted"]}, "its labels"),
        ({"polarity": {"neutral": 0}}, "polarity"),
        ({"prosody": False}, "features"),
        ({"decoder": {"shift": 2}}, r"decoder\.shift"),
        ({"cell": {"path": "gone.onnx", "sha256": ""}}, r"gone\.onnx is missing"),
    ],
)
def test_a_description_that_does_not_match_is_refused_by_name(copy, change, message):
    path = copy / "bundle.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(BundleError, match=f"mine.*{message}"):
        load_bundle(copy)


def test_a_swapped_file_is_refused_by_name(copy):
    shutil.copy(shipped_folder() / "open" / "dialogue.onnx", copy)
    with pytest.raises(BundleError, match=r"dialogue\.onnx is damaged"):
        load_bundle(copy)


def expected(release, kind):
    return json.loads((RELEASED / release / "expected.json").read_text())[kind]


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "0.2.0-look-ahead"])
def test_a_released_bundle_scores_voices_as_it_did(release):
    bundle, found = load_bundle(RELEASED / release), []
    state = DialogueState(bundle.cell)
    for n, (party, hertz) in enumerate(zip("ABAAB", (200, 900, 2500, 300, 4000), strict=True)):
        wave = 0.1 * (n + 1) * np.sin(2 * np.pi * hertz * np.arange(8000 * (1 + n % 2)) / RATE)
        voice = bundle.extractor.measure(wave.astype(np.float32), RATE)
        step = state.try_step(party, make_inputs(voice, None, 0.3 * n))
        state.accept(party, step)
        found.append(step.probabilities[0])
    np.testing.assert_allclose(found, expected(release, "voice"), atol=1e-4)


@pytest.mark.parametrize("release", ["0.2.0", "0.2.0-look-ahead"])
def test_a_released_bundle_scores_a_chat_as_it_did(release):
    chat = Tracker(RELEASED / release, hindsight="look-ahead" in release).open_chat()
    texts = "My parcel is late.", "This is fine.", "Useless, again!", "Thank you."
    events = [event for line in zip("ABAB", texts, strict=True) for event in chat.say(*line)]
    found = [[*turn.probabilities.values()] for turn in turns(events + chat.end())]
    np.testing.assert_allclose(found, expected(release, "chat"), atol=2e-4)


def test_a_bundle_of_the_first_release_takes_any_call_but_no_chat(example):
    first = RELEASED / "0.1.0"
    for audio, hindsight in ((example, False), (example.sum(axis=1), True)):
        found = turns(hear(Tracker(first, hindsight=hindsight), audio))
        assert len(found) > 4
        assert {turn.emotion for turn in found} <= {"neutral", "happy", "angry"}
    with pytest.raises(BundleError, match="not trained on words"):
        Tracker(first).open_chat()


def test_a_copy_of_an_earlier_shipped_bundle_finds_its_retired_encoder(copy):
    about = json.loads((copy / "bundle.json").read_text())
    assert about["encoder"]["sha256"] != ENCODER_OF_0_2_0
    about["encoder"]["sha256"] = ENCODER_OF_0_2_0
    (copy / "bundle.json").write_text(json.dumps(about))
    bundle = load_bundle(copy)
    assert bundle.locate(bundle.description.encoder).parent.name == "retired"


def test_a_missing_bundle_lists_the_choices():
    with pytest.raises(BundleError, match=r"'defualt'.*default, open"):
        load_bundle("defualt")


def run_without(packages, *arguments):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({packages}))\n"
    blocked += "import streamer.cli; streamer.cli.main()"
    return subprocess.run(
        [sys.executable, "-c", blocked, *arguments], capture_output=True, text=True
    )


def test_open_needs_neither_opensmile_nor_torch():
    result = run_without(["opensmile", "torch"], EXAMPLE, "--json", "--model", "open")
    found = of_type("turn", json_lines(result.stdout))
    assert found
    assert all(turn["emotion"] and turn["prosody"] is None for turn in found)


def test_default_needs_opensmile_and_says_so_but_no_torch():
    assert run_without(["torch", "pandas"], EXAMPLE).returncode == 0
    result = run_without(["opensmile"], EXAMPLE)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert "needs openSMILE" in result.stderr
