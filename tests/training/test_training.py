"""The whole of `train` and `evaluate`, in miniature: a random Whisper, and two made-up emotions."""

import json
import shutil

import numpy as np
import pytest
import soundfile
import soxr
import torch
from support import RATE, hear, json_lines, run, turns
from transformers import WhisperConfig, WhisperForConditionalGeneration

from streamer import Tracker
from streamer.errors import InputError
from streamer.inference import open_network, shipped_folder
from streamer.training.data.backgrounds import Backgrounds
from streamer.training.data.texts import TONES
from streamer.training.recipe import read_recipe
from streamer.training.stages.speakers import FrameCache

RECIPE = """
name = "toy"
labels = {{calm = 0.0, shrill = -1.0}}
data = {{manifests = ["acted.csv", "plain.csv"], noise = ["noise"], channels = 1}}
projection = {{size = 2, shrinkage = 0.1}}
cell = {{steps = 40, width = 8}}
[encoder]
whisper = '{0}'
taps = [1]
halve_before = [1]
tuning = {{teacher = '{0}', teacher_taps = [1], steps = 5, acted = 4, ordinary = 2}}
"""


@pytest.fixture(scope="module")
def corpus(tmp_path_factory, tracker, example):
    folder = tmp_path_factory.mktemp("corpus")
    sentences = [
        example[int(turn.start * RATE) :, turn.channel][: int(1.6 * RATE)]
        for turn in turns(hear(tracker, example))
        if turn.channel == 0
    ]
    acted, plain = ["path,speaker,split,emotion"], ["path,speaker,split"]
    for speaker, split in enumerate(["train"] * 6 + ["dev"] * 2 + ["test"] * 2):
        for number, sentence in enumerate(sentences):
            for emotion, speed in (("calm", 1), ("shrill", 1.45)):
                name, speed = f"{speaker}-{number}-{emotion}.wav", speed * (0.96 + speaker % 5 / 50)
                soundfile.write(folder / name, soxr.resample(sentence, RATE * speed, RATE), RATE)
                acted.append(f"{name},s{speaker},{split},{emotion}")
            plain.append(f"{speaker}-{number}-calm.wav,p{speaker},{split}")
    (folder / "acted.csv").write_text("\n".join(acted))
    (folder / "unreadable.wav").write_text("Training must never open a test clip.")
    (folder / "plain.csv").write_text("\n".join([*plain, "unreadable.wav,p,test"]))
    (folder / "noise").mkdir()
    soundfile.write(
        folder / "noise" / "hiss.wav", np.random.default_rng(0).normal(0, 0.1, RATE), RATE
    )
    torch.manual_seed(0)
    sizes = {"d_model": 64, "encoder_ffn_dim": 256, "encoder_layers": 1, "decoder_layers": 1}
    config = WhisperConfig(
        **sizes, encoder_attention_heads=1, decoder_attention_heads=1, init_std=0.1
    )
    WhisperForConditionalGeneration(config).save_pretrained(folder / "whisper")
    (folder / "toy.toml").write_text(RECIPE.format(folder / "whisper"))
    return folder


def train(corpus, name, *more):
    places = "--data", corpus, "--out", corpus / name, "--cache", corpus / "cache"
    result = run("train", corpus / "toy.toml", *places, *more)
    assert result.returncode == 0, result.stderr
    return corpus / name


def test_a_recipe_makes_a_bundle_and_a_second_reuses_its_work(corpus, example, tmp_path):
    """One test, since parallel workers would each train the first bundle."""
    toy = train(corpus, "toy")
    check_it_stands_alone_and_knows_new_speakers(corpus, toy, tmp_path)
    check_a_second_reuses_the_encoder_and_the_features(corpus, toy, example)


def check_it_stands_alone_and_knows_new_speakers(corpus, toy, tmp_path):
    moved = shutil.copytree(toy, tmp_path / "moved")
    assert {path.name for path in moved.iterdir()} == {
        "bundle.json",
        "dialogue.onnx",
        "dialogue.safetensors",
        "encoder.onnx",
    }
    options = (
        "--split",
        "TEST",
        "--calls",
        4,
        "--by",
        "speaker",
        "--picture",
        tmp_path / "matrix.png",
    )
    (report,) = json_lines(
        run("evaluate", corpus / "acted.csv", "--model", moved, "--json", *options).stdout
    )
    assert report["ua"] > 85, report
    assert report["by"]["speaker"].keys() == {"s8", "s9"}
    assert (tmp_path / "matrix.png").read_bytes().startswith(b"\x89PNG")
    assert (
        "weighted_f1"
        in run("evaluate", corpus / "acted.csv", "--model", moved, "--calls", 1, "--phone").stdout
    )


def check_a_second_reuses_the_encoder_and_the_features(corpus, toy, example):
    cached = {path.name for path in (corpus / "cache").iterdir()}
    tones = ", ".join(f"{t}.{'shrill' if t == 'angry' else 'calm'} = 1" for t in TONES)
    changes = "features='encoder'", f"tones = {{{tones}}}", "scripts.steps=6"
    other = train(corpus, "other", *(f"--set={change}" for change in changes))
    chat = Tracker(other).open_chat()
    lines = [chat.say(*line) for line in (("A", "It is blue."), ("B", "You useless idiots!"))]
    assert [turns(events)[0].emotion for events in lines] == ["calm", "shrill"]
    assert all(p.name in cached or p.name.startswith("cell-") for p in (corpus / "cache").iterdir())
    assert (other / "encoder.onnx").read_bytes() == (toy / "encoder.onnx").read_bytes()
    assert json.loads((other / "bundle.json").read_text())["prosody"] is False
    assert {turn.prosody for turn in turns(hear(Tracker(other), example[:, 0]))} == {None}


def test_the_speakers_recipe_makes_a_head_for_the_shipped_encoder(corpus, tmp_path):
    changes = "data={manifests=['plain.csv'],noise=[],rooms=[]}", "steps=3", "hearings=0.5"
    places = "--data", corpus, "--out", tmp_path, "--cache", tmp_path / "cache"
    result = run("train", "speakers", *places, *(f"--set={change}" for change in changes))
    assert result.returncode == 0, result.stderr
    ours, shipped = (open_network(str(f / "speakers.onnx")) for f in (tmp_path, shipped_folder()))
    frames = {"frames": np.ones((1, 7, shipped.get_inputs()[0].shape[2]), np.float32)}
    assert ours.run(None, frames)[0].shape == shipped.run(None, frames)[0].shape
    assert ours.get_modelmeta().custom_metadata_map.keys() == {"spaces"}


@pytest.mark.parametrize("changed", ["encoder", "clip", "noise"])
def test_the_speakers_cache_follows_a_file_s_content_and_not_its_size_or_place(tmp_path, changed):
    def cached_path(folder, **contents):
        folder.mkdir()
        for name in ("encoder", "clip", "noise"):
            (folder / name).write_text(contents.get(name, "old"))
        recipe = read_recipe(shipped_folder() / "speakers.toml")
        cache = FrameCache(
            tmp_path, folder / "encoder", Backgrounds((folder / "noise",), ()), recipe
        )
        return cache.paths([[folder / "clip"]])

    first = cached_path(tmp_path / "first")
    assert cached_path(tmp_path / "moved") == first
    assert cached_path(tmp_path / "changed", **{changed: "new"}) != first


@pytest.mark.parametrize(
    ("change", "cause"),
    [("cell.stepz=1", "stepz"), ("cell.steps=0", "cell.steps"), ("name=x", "--set")],
)
def test_a_bad_recipe_is_named_by_key(change, cause):
    with pytest.raises(InputError, match=cause):
        read_recipe(shipped_folder() / "open.toml", [change])
