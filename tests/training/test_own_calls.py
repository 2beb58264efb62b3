"""Training on a user's calls, and the paper's variants on made-up features."""

import itertools
import json
import shutil

import numpy as np
import pytest
import soundfile
import soxr
import torch
from support import EXAMPLE, RATE, hear, json_lines, of_type, run, turns

from streamer import StreamerError, Tracker
from streamer.bundle import load_bundle
from streamer.training.adaptation import adapt
from streamer.training.corpora import read_labelled
from streamer.training.dialogue_rnn import DialogueRNN, PaperCell
from streamer.training.labelled import LabelledTurn
from streamer.training.recipe import Variant
from streamer.training.study import Study
from streamer.training.trainer import Dialogue, predict, split_turns

VARIANTS = [
    {},
    {"listener": True},
    {"party_state": False},
    {"emotion_gru": False},
    {"bidirectional": True},
    {"attention": True},
    {"bidirectional": True, "attention": True},
]


@pytest.fixture(scope="module")
def calls(tmp_path_factory, tracker, example):
    """Four callers, who are "Frustrated" when they speak fast and high, beside an agent."""
    folder, rows = (
        tmp_path_factory.mktemp("calls"),
        ["Labels", "Call;Audio;Start;End;Speaker;Label"],
    )
    found = [turn for turn in turns(hear(tracker, example)) if turn.channel == 0]
    sentences = [example[int(turn.start * RATE) :, 0][: int(1.5 * RATE)] for turn in found]
    for caller in range(4):
        audio = np.zeros((16 * RATE, 2))
        for place, (sentence, upset) in enumerate(itertools.product(sentences, (0, 1))):
            speed = (1 + 0.45 * upset) * (0.96 + caller / 40)
            wave = soxr.resample(sentence, RATE * speed, RATE)
            audio[2 * place * RATE :, 1][: len(wave)] = wave
            span = f"0:{2 * place};{2 * place + 1},7"
            rows.append(f"{caller};{caller}.wav;{span};customer;{('Calm', 'Frustrated')[upset]}")
        rows += [f"{caller};{caller}.wav;3,7;4;agent;", ";;;;;"]
        soundfile.write(folder / f"{caller}.wav", audio, RATE)
    (folder / "calls.csv").write_text("\r\n".join(rows))
    return folder


def test_a_bundle_learns_the_user_s_own_labels_and_stands_alone(calls, tmp_path):
    result = run("train", calls / "calls.csv", "--out", tmp_path / "ours", "--steps", 12, "--json")
    (report,) = json_lines(result.stdout)
    assert report["held_out"] == {"speakers": 1, "turns": 8}
    assert (report["before"]["ua"], report["after"]["ua"] > 80) == (0, True)
    moved = shutil.move(tmp_path / "ours", tmp_path / "moved")
    events = json_lines(run(calls / "0.wav", "--model", moved, "--json").stdout)
    heard = [turn["emotion"] for turn in of_type("turn", events)]
    assert (sorted(events[0]["labels"]), heard[-2:]) == (["calm", "frustrated"],) * 2
    assert turns(Tracker(moved).open_chat().say("A", "Not again."))[0].inputs == ["words"]


def test_a_bundle_that_looks_ahead_runs_only_in_hindsight(calls, tmp_path):
    variant = Variant(listener=True, bidirectional=True, attention=True)
    adapt(read_labelled(calls / "calls.csv"), load_bundle("open"), variant, 6, 0, tmp_path)
    live = run("serve", "--model", tmp_path, "--port", 0)
    assert (live.returncode, "looks ahead" in live.stderr) == (1, True)
    audio = soundfile.read(calls / "1.wav")[0]
    found = turns(hear(Tracker(tmp_path, hindsight=True), audio))
    assert [turn.emotion for turn in found[-2:]] == ["calm", "frustrated"]
    assert run(EXAMPLE, "--model", tmp_path, "--hindsight").returncode == 0


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("c,gone.wav,0,1,A,x", "line 3: there is no file 'gone.wav'"),
        ("c,0.wav,soon,1,A,x", "line 3: 'soon' is not a time"),
        ("c,0.wav,2,1,A,x", "line 3: the end must follow"),
        ("c,0.wav,0,1,,x", "line 3: the speaker is empty"),
        ("c,,0,1,A,x", "line 3: a labelled turn needs audio or text"),
        ("d,0.wav,90,91,A,x", "line 3: .* outside its recording"),
        ("d,bad.csv,0,1,A,x", "line 3: .*not audio"),
        ("c,0.wav,2,3,A,x", "two speakers or more"),
    ],
)
def test_a_bad_row_is_named_by_line(calls, tmp_path, row, cause):
    (calls / "bad.csv").write_text(f"call,audio,start,end,speaker,label\nc,0.wav,0,1,A,y\n{row}")
    with pytest.raises(StreamerError, match=cause):
        adapt(read_labelled(calls / "bad.csv"), load_bundle("open"), Variant(), 1, 0, tmp_path)


def test_no_person_is_on_both_sides_of_the_split():
    rows = [
        LabelledTurn("", f"c{call}", speaker, "x")
        for call in range(12)
        for speaker in ("customer", f"clerk {call % 3}") * 2
    ]
    sides = {(turn.person, split) for turn, split in zip(rows, split_turns(rows, 0), strict=True)}
    assert len(sides) == len({person for person, _ in sides}) == 12 + 3
    assert {split for _, split in sides} == {"train", "test"}


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_only_variants_that_say_so_look_ahead_and_padding_changes_nothing(options):
    torch.manual_seed(0)
    network = DialogueRNN(PaperCell(3, 8, 2, variant := Variant(**options)), 2)
    for parameter in network.requires_grad_(False).parameters():
        parameter += 0.3 * torch.randn_like(parameter)
    features, party = torch.randn(9, 3), torch.arange(9) % 3
    short, long = (Dialogue((features[:n],), party[:n], party[:n]) for n in (5, 9))
    alone, together = predict(network, [short]), predict(network, [short, long])
    assert torch.allclose(together[:5], alone, atol=1e-5)
    assert torch.allclose(together[5:10], alone, atol=1e-5) != variant.looks_ahead


def made_up(folder, describe, columns):
    """Dialogues whose turns have two random numbers as features."""
    rng, lines = np.random.default_rng(0), [f"call,speaker,features,{columns}"]
    for call in range(120):
        numbers = rng.normal(size=(4, 2))
        for turn, own in enumerate(numbers):
            np.save(folder / f"{call}-{turn}.npy", own)
            lines.append(f"{call},{'AB'[turn % 2]},{call}-{turn}.npy,{describe(numbers, turn)}")
    (folder / "turns.csv").write_text("\n".join(lines))
    return folder / "turns.csv"


def study_of(path, variant, kind="files", steps=120):
    study = Study(read_labelled(path), regress=False)
    features = study.features([kind], "open", path.parent)
    return study.scores(study.run(features, variant, steps, 0)["test"])["ua"]


def test_a_label_that_the_next_turn_decides_needs_the_backward_cell(tmp_path):
    path = made_up(tmp_path, lambda numbers, n: numbers[n + 1, 0] > 0 if n < 3 else "", "label")
    assert study_of(path, Variant()) < 65
    assert study_of(path, Variant(bidirectional=True)) > 80


def test_a_listener_s_face_reaches_their_next_turn(tmp_path):
    def describe(numbers, turn):
        smiled = int(numbers.sum() * 1e6) % 2  # nothing that the features show
        return f"face{smiled * (turn == 2)}.npy,{smiled if turn == 3 else ''}"

    for smiled in (0, 1):
        np.save(tmp_path / f"face{smiled}.npy", [[0.0] * 7, [3.0 * smiled] * 7])
    path = made_up(tmp_path, describe, "faces,label")
    assert study_of(path, Variant()) < 70
    assert study_of(path, Variant(listener=True)) > 90


def test_the_cnn_reads_the_order_of_words(tmp_path):
    def describe(numbers, turn):
        return "good not bad,yes" if numbers[turn, 0] > 0 else "bad not good,no"

    assert study_of(made_up(tmp_path, describe, "text,label"), Variant(), "cnn", 60) > 95


def test_regression_is_scored_by_mae_and_r_on_made_up_data(tmp_path):
    def describe(numbers, turn):
        first, second = numbers[turn]
        return f"{first:.3f},{-second:.3f},,{(first + second) / 2:.3f}"

    path = made_up(tmp_path, describe, "valence,arousal,expectancy,power")
    options = "--regress", "--features", "files", "--out", tmp_path / "out", "--json"
    (report,) = json_lines(run("train", path, *options).stdout)
    assert report["test"].keys() == {"valence", "arousal", "power"}
    assert all(each["r"] > 0.9 and each["mae"] < 0.45 for each in report["test"].values())
    assert json.loads((tmp_path / "out" / "report.json").read_text()) == report


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_iemocap_s_layout(tmp_path):
    scores = (
        "% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]\n\n"
        "[9.5000 - 11.0000]\tSes05F_x_F000\tfru\t[2.0000, 3.5000, 3.0000]\nC-E2:\tAnger;\t()\n\n"
        "[2.1000 - 4.0000]\tSes05F_x_M000\txxx\t[3.0000, 2.5000, 2.0000]\n"
    )
    write(tmp_path / "Session5/dialog/EmoEvaluation/Ses05F_x.txt", scores)
    words = "Ses05F_x_M000 [002.1000-004.0000]: Next.\nSes05F_x_F000 [009.5000-011.0000]: Again?\n"
    write(tmp_path / "Session5/dialog/transcriptions/Ses05F_x.txt", words)
    write(clip := tmp_path / "Session5/sentences/wav/Ses05F_x/Ses05F_x_F000.wav", "")
    assert [(t.speaker, t.label, t.text, t.audio, t.split) for t in read_labelled(tmp_path)] == [
        ("Session5 M", None, "Next.", None, "test"),
        ("Session5 F", "frustrated", "Again?", clip, "test"),
    ]


def test_avec_s_layout(tmp_path):
    write(
        tmp_path / "text/devel_transcript003.txt", "0 300 <WELL>\n300 700 <YES>\n2000 2400 <NO>\n"
    )
    write(tmp_path / "labels/labels_wordlevel_devel003_arousal.dat", "0.25\n0.75\n-0.5\n")
    assert [(t.text, t.end, t.values[1], t.split) for t in read_labelled(tmp_path)] == [
        ("WELL YES", 0.7, 0.5, "dev"),
        ("NO", 2.4, -0.5, "dev"),
    ]


def test_meld_s_layout(data):
    rows = read_labelled(data / "text" / "meld")
    assert sum(turn.split == "test" for turn in rows) == 2610
    assert (len({turn.call for turn in rows}), len({turn.label for turn in rows})) == (1432, 7)
