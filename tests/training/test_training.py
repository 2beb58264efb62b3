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
from streamer.events import Turn
from streamer.training import progress
from streamer.training.composer import Composer
from streamer.training.evaluation import Outcome
from streamer.training.fitting import count_shifts, fit_cell
from streamer.training.manifest import read_manifest
from streamer.training.recipe import CellRecipe, DialogueRecipe, read_recipe
from streamer.training.scores import score
from streamer.training.scripts import Line
from streamer.training.texts import TONES
from streamer.training.voices import Recording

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


@pytest.fixture(scope="module")
def toy(corpus):
    return train(corpus, "toy")


def test_a_trained_bundle_stands_alone_and_knows_new_speakers(corpus, toy, tmp_path):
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


def test_a_second_bundle_reuses_the_encoder_and_the_features(corpus, toy, example):
    cached = {path.name for path in (corpus / "cache").iterdir()}
    tones = ", ".join(f"{t}.{'shrill' if t == 'angry' else 'calm'} = 1" for t in TONES)
    other = train(corpus, "other", "--set", "features='encoder'", "--set", f"tones = {{{tones}}}")
    chat = Tracker(other).open_chat()
    said = [chat.say(*line) for line in (("A", "It is blue."), ("B", "You useless idiots!"))]
    assert [turns(events)[0].emotion for events in said] == ["calm", "shrill"]
    assert all(p.name in cached or p.name.startswith("cell-") for p in (corpus / "cache").iterdir())
    assert (other / "encoder.onnx").read_bytes() == (toy / "encoder.onnx").read_bytes()
    assert json.loads((other / "bundle.json").read_text())["prosody"] is False
    assert {turn.prosody for turn in turns(hear(Tracker(other), example[:, 0]))} == {None}


@pytest.fixture(scope="module")
def composer():
    rng, recordings = np.random.default_rng(0), []
    for speaker in range(12):
        label = np.arange(30) % 3 if speaker < 6 else np.full(30, -1)
        pattern = 2 * np.eye(3)[label.clip(0)]
        vectors, cues = pattern + rng.normal(size=(30, 3)), rng.uniform(0.3, 3, (30, 3))
        rest = np.arange(30), np.full(30, 9.0), rng.random(30) < 0.2, label
        recordings.append(Recording(str(speaker), "c", 0, vectors, cues, *rest))
    return Composer(recordings, [0, 1, -1], DialogueRecipe())


def test_composed_dialogues_have_every_kind_of_caller(composer):
    dialogues, stories = composer.compose(np.random.default_rng(0), 400, 40), set()
    assert {len(parties.unique()) for parties in dialogues.party} == {1, 2, 3, 4, 5}
    unheard = dialogues.heard[..., 0] == 0
    assert unheard.any()
    assert not dialogues.features[unheard].any()
    assert not dialogues.targets[unheard].any()
    for labels, parties in zip(dialogues.targets.argmax(2), dialogues.party, strict=True):
        stories.add(tuple(labels[parties == 0].unique_consecutive().tolist()))
    assert {(0,), (2,), (0, 2), (2, 0)} < stories
    assert 0.05 < count_shifts(dialogues) < 0.5


def test_a_resumed_fit_equals_an_unbroken_one(composer, tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "_SAVE_EVERY", 2)
    recipe, compose, batches = CellRecipe(width=4, steps=5), composer.compose, []
    unbroken = fit_cell(composer, recipe, 1, tmp_path / "a.pt").state_dict()

    def stop_once(*arguments):
        batches.append(1)
        if len(batches) == 4:
            raise KeyboardInterrupt
        return compose(*arguments)

    monkeypatch.setattr(composer, "compose", stop_once)
    with pytest.raises(KeyboardInterrupt):
        fit_cell(composer, recipe, 1, tmp_path / "b.pt")
    resumed = fit_cell(composer, recipe, 1, tmp_path / "b.pt").state_dict()
    assert len(batches) == 4 + 3
    assert all(torch.equal(unbroken[name], resumed[name]) for name in unbroken)


def test_scores_of_a_case_worked_by_hand():
    def outcome(label, previous, said, confidence):
        fields = {"call": "c", "seq": 1, "turn": 1, "channel": 0, "speaker": "A", "role": None}
        scores = {"emotion": said, "confidence": confidence, "probabilities": {"a": 1.0}}
        return Outcome(
            Line(0, None, label, previous), 0, said and Turn(**fields, **scores, start=0, end=1)
        )

    rows = [
        ("a", None, "a", 0.95),
        ("a", "a", "b", 0.95),
        ("b", "a", "b", 0.55),
        ("a", "b", None, 0),
    ]
    report = score([outcome(*row) for row in rows])
    assert report["recall"] == {"a": 33.3, "b": 100}
    assert (report["ua"], report["weighted_f1"], report["at_shifts"]) == (66.7, 54.2, 50)
    assert (report["ece"], report["found"], report["without_ded"]["ua"]) == (0.45, 75, 33.3)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffPath;Speaker;Emotion\r\n0-0-calm.wav;s0;Calm\r\n;;\r\n",
        "My clips\n\npath\t speaker\temotion\n\n0-0-calm.wav \ts0\tcalm",
        'Label,"path",speaker,,\ncalm, "0-0-calm.wav",s0,,\n',
    ],
)
def test_manifests_as_spreadsheets_save_them(corpus, text):
    (corpus / "saved.csv").write_text(text, newline="")
    (clip,) = read_manifest(corpus / "saved.csv")
    assert (clip.path.name, clip.speaker, clip.emotion) == ("0-0-calm.wav", "s0", "calm")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"file,emotion\n", "no header row with the columns path"),
        (b"path,emotion\n\ngone.wav,calm", "line 3: there is no file 'gone.wav'"),
        (b"path,emotion\n0-0-calm.wav,", "line 2: the emotion is empty"),
        (b"path,emotion\n0-0-calm.wav,calm,extra", "line 2: more cells"),
        (b"path,votes_calm\n0-0-calm.wav,nan", "line 2: votes"),
        ("path\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_manifest_is_named_by_line(corpus, text, cause):
    (corpus / "bad.csv").write_bytes(text)
    with pytest.raises(InputError, match=cause):
        read_manifest(corpus / "bad.csv")


@pytest.mark.parametrize(
    ("change", "cause"),
    [("cell.stepz=1", "stepz"), ("cell.steps=0", "cell.steps"), ("name=x", "--set")],
)
def test_a_bad_recipe_is_named_by_key(corpus, change, cause):
    with pytest.raises(InputError, match=cause):
        read_recipe(corpus / "toy.toml", [change])
