"""Each speaker's language, found in real speech."""

from itertools import groupby

import numpy as np
import pytest
from support import hear, turns

from streamer.evaluation.clips import load_wave
from streamer.evaluation.labelled import read_manifest
from streamer.words.languages import SUPPORTED
from streamer.words.spoken_language import LanguageBelief


@pytest.fixture(scope="module")
def voices(data):
    """Give a corpus's speakers, each as some of their clips with pauses between."""
    clips = read_manifest(data / "emotion.csv") + read_manifest(data / "ordinary.csv")

    def find(corpus, speakers=1, count=5):
        names = sorted({clip.speaker for clip in clips if clip.corpus == corpus})[:speakers]
        chosen = ([clip for clip in clips if clip.speaker == name][:count] for name in names)
        return [np.concatenate([np.pad(load_wave(c.path), 6000) for c in own]) for own in chosen]

    return find


def test_german_is_transcribed_in_german(reading, voices):
    found = turns(hear(reading, *voices("emodb"), speakers=1))
    assert {turn.language for turn in found} == {"de"}
    assert "Lappen" in " ".join(turn.text for turn in found)


def test_polish_is_named_and_scored_by_voice_alone(reading, tracker, voices):
    found, by_voice = (
        turns(hear(each, *voices("nemo"), speakers=1)) for each in (reading, tracker)
    )
    assert {(turn.language, turn.text) for turn in found} == {("pl", None)}
    assert [turn.probabilities for turn in found] == [turn.probabilities for turn in by_voice]


@pytest.mark.parametrize("corpus", ["speechocean762", "speech-commands"])
def test_strong_accents_and_single_words_stay_english(reading, voices, corpus):
    found = [t for audio in voices(corpus, 4) for t in turns(hear(reading, audio, speakers=1))]
    assert {turn.language for turn in found} - {None} == {"en"}


def test_a_steady_lean_to_the_speaker_s_first_language_is_taken_for_an_accent():
    def after_ten_turns(english):
        belief, rest = LanguageBelief(), dict.fromkeys(SUPPORTED, -9.0)
        for _ in range(10):
            belief = belief.after(rest | {"en": np.log(english), "zh": np.log(1 - english)}, 3)
        return belief.language

    assert (after_ten_turns(english=0.2), after_ten_turns(english=0.02)) == ("en", "zh")


def test_a_speaker_may_switch_and_switch_back(reading, voices):
    (english,), (german,) = voices("crema-d"), voices("emodb")
    found = turns(hear(reading, np.concatenate((english, german, english)), speakers=1))
    languages = [turn.language for turn in found if turn.language]
    assert [code for code, _ in groupby(languages)] == ["en", "de", "en"]
    assert languages.count("de") >= 3


def test_each_party_has_a_language_of_their_own(reading, voices):
    (english,), (german,) = voices("crema-d"), voices("emodb")
    audio = np.stack((np.pad(english, (0, len(german))), np.pad(german, (len(english), 0))), axis=1)
    found = turns(hear(reading, audio))
    assert {(turn.channel, turn.language) for turn in found} == {(0, "en"), (1, "de")}
