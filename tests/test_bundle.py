import json
import shutil
import subprocess
import sys

import pytest
from support import EXAMPLE, ROOT, hear, json_lines, of_type, turns

from streamer import Tracker
from streamer.bundle import load_bundle
from streamer.errors import BundleError
from streamer.inference import shipped_folder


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


def test_a_bundle_of_the_first_release_opens_and_voice_alone_is_as_it_was(example):
    first = ROOT / "tests" / "bundle-0.1.0"
    then, now = (turns(hear(Tracker(model), example)) for model in (first, "open"))
    assert [t.sentiment for t in then] == pytest.approx([t.sentiment for t in now], abs=2e-4)
    assert len(turns(hear(Tracker(first, hindsight=True), example.sum(axis=1)))) == len(now)
    with pytest.raises(BundleError, match="not trained on words"):
        Tracker(first).open_chat()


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
