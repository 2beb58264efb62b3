import numpy as np
import pytest
from support import RATE, ROOT, hear, turns

from streamer import Tracker
from streamer.dialogue.arousal import Arousal
from streamer.evaluation.clips import load_wave
from streamer.evaluation.labelled import by_speaker, read_manifest
from streamer.features.voice import VoiceFeatures


class TwoScores:
    """Stands for the network: a turn's one feature, and its level."""

    def run(self, _, feed):
        return [np.array([[feed["voice"][0, 0], feed["cues"][0, 0] / 20]])]


def play(arousal, values, level=-30, calm=1.0, speaker="A", accept=True):
    voices = (VoiceFeatures(np.array([value]), np.array([level, 2, 30]), None) for value in values)
    return [arousal.score(speaker, voice, calm, accept=accept) for voice in voices]


def test_a_lively_voice_becomes_the_usual_and_only_a_change_counts():
    arousal = Arousal(TwoScores())
    first, *_, last = play(arousal, [0.6] * 10)
    assert (first > 0.5, abs(last) < 0.05) == (True, True)
    assert play(arousal, [0.0], accept=False)[0] < -0.4
    assert play(arousal, [0.6], level=-20, accept=False)[0] > 0.4
    assert play(arousal, [0.0], level=-5, speaker="B") == [0]


def test_a_caller_who_stays_angry_stays_aroused():
    arousal = Arousal(TwoScores())
    play(arousal, [0.0] * 3)
    assert min(play(arousal, [1.0] * 12, calm=0.01)) > 0.6


def test_it_is_null_where_no_voice_was_scored_or_the_bundle_is_older(tracker, example):
    found = turns(hear(tracker, example, roles="customer,agent"))
    assert {(t.role, t.arousal is None) for t in found} == {("customer", False), ("agent", True)}
    assert turns(tracker.open_chat().say("customer", "Hello"))[0].arousal is None
    older = Tracker(ROOT / "tests" / "bundles" / "0.2.0")
    assert {turn.arousal for turn in turns(hear(older, example))} == {None}


@pytest.mark.parametrize("model", ["default", "open"])
def test_an_actor_s_anger_lies_above_their_calm(data, model):
    tracker, clips = Tracker(model), read_manifest(data / "emotion.csv")
    for own in by_speaker(clip for clip in clips if clip.split == "dev")[:4]:
        calm, angry = ([c for c in own if c.label == label][:4] for label in ("neutral", "angry"))
        waves = [np.pad(load_wave(clip.path), RATE // 2) for clip in calm + angry]
        change_s = sum(map(len, waves[:4])) / RATE
        found = turns(hear(tracker, np.concatenate(waves), speakers=1))
        before, after = ([t.arousal for t in found if (t.start > change_s) == n] for n in (0, 1))
        assert np.mean(after) > np.mean(before) + 0.25
