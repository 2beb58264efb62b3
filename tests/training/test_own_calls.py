"""Adapting a bundle to a user's own calls."""

import itertools
import shutil

import numpy as np
import pytest
import soundfile
import soxr
from support import EXAMPLE, RATE, hear, json_lines, of_type, run, turns

from streamer import StreamerError, Tracker
from streamer.bundle import load_bundle
from streamer.evaluation.labelled import LabelledTurn
from streamer.training.adapt.adaptation import adapt
from streamer.training.data.corpora import read_labelled
from streamer.training.data.splits import split_turns
from streamer.training.recipe import Variant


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
    result = run("train", calls / "calls.csv", "--out", tmp_path / "ours", "--steps", 30, "--json")
    (report,) = json_lines(result.stdout)
    assert report["held_out"] == {"speakers": 1, "turns": 8}
    assert (report["before"]["ua"], report["after"]["ua"] > 80) == (0, True)
    moved = shutil.move(tmp_path / "ours", tmp_path / "moved")
    events = json_lines(run(calls / "0.wav", "--model", moved, "--json").stdout)
    emotions = [turn["emotion"] for turn in of_type("turn", events)]
    assert (sorted(events[0]["labels"]), emotions[-2:]) == (["calm", "frustrated"],) * 2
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
    shutil.copy(calls / "0.wav", tmp_path)
    (table := tmp_path / "bad.csv").write_text(
        f"call,audio,start,end,speaker,label\nc,0.wav,0,1,A,y\n{row}"
    )
    with pytest.raises(StreamerError, match=cause):
        adapt(read_labelled(table), load_bundle("open"), Variant(), 1, 0, tmp_path)


def test_no_person_is_on_both_sides_of_the_split():
    rows = [
        LabelledTurn("", f"c{call}", speaker, "x")
        for call in range(12)
        for speaker in ("customer", f"clerk {call % 3}") * 2
    ]
    sides = {(turn.person, split) for turn, split in zip(rows, split_turns(rows, 0), strict=True)}
    assert len(sides) == len({person for person, _ in sides}) == 12 + 3
    assert {split for _, split in sides} == {"train", "test"}
