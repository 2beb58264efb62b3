"""Real people, from the folder that ERC_TEST_DATA names."""

import csv

import numpy as np
import pytest
from support import hear, json_lines, run, turns

from streamer.audio.files import read_audio


def test_every_stretch_of_the_bank_call_is_found_on_its_channel(tracker, data):
    found = turns(hear(tracker, *read_audio(data / "calls" / "bank.wav")))
    with (data / "calls" / "bank.csv").open() as file:
        rows = [(float(r["start"]), float(r["end"]), r["speaker"]) for r in csv.DictReader(file)]
    for start, end, speaker in rows:
        own = [turn for turn in found if turn.channel == (speaker == "agent")]
        covered = sum(max(0, min(end, turn.end) - max(start, turn.start)) for turn in own)
        assert end - start < 0.5 or covered > 0.6 * (end - start)


def test_turns_match_the_marked_speech_of_two_friends(tracker, data):
    marked, heard = np.zeros((2, 3000), bool)
    for line in (data / "calls" / "two-friends.rttm").read_text().splitlines():
        start, length = map(float, line.split()[3:5])
        marked[round(100 * start) : round(100 * (start + length))] = True
    for turn in turns(hear(tracker, *read_audio(data / "calls" / "two-friends.flac"))):
        heard[round(100 * turn.start) : round(100 * turn.end)] = True
    assert 2 * (marked & heard).sum() / (marked.sum() + heard.sum()) >= 0.92


def test_noise_and_instrumental_music_give_at_most_a_rare_blip(tracker, data):
    paths = [
        *(data / "noise" / "esc10").glob("*.opus"),
        *(data / "noise" / "music").glob("kevin*.opus"),
    ]
    assert len(paths) > 50
    strays = [turn for path in paths for turn in turns(hear(tracker, *read_audio(path)))]
    assert len(strays) <= 3
    assert all(turn.end - turn.start < 0.3 for turn in strays)


@pytest.mark.parametrize("model", ["default", "open"])
def test_the_model_hears_emotion_and_leaves_ordinary_speech_alone(data, model):
    def evaluate(manifest, *rows):
        return json_lines(
            run("evaluate", data / manifest, *rows, "--model", model, "--json").stdout
        )[0]

    acted = evaluate("emotion.csv", "--corpus", "crema-d", "--split", "dev", "--calls", 24)
    assert acted["ua"] > 65
    assert acted["found"] > 98
    angry = evaluate("emotion.csv", "--split", "dev", "--emotion", "angry", "--calls", 8)
    assert angry["speakers_with_alert"] > 80
    ordinary = evaluate("ordinary.csv", "--split", "dev", "--calls", 40)
    assert ordinary["ua"] > 88
    assert ordinary["speakers_with_alert"] < 2
