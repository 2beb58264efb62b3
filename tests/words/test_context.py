"""A turn is heard after the same speaker's earlier ones, and after nothing else."""

import csv
import re
from difflib import SequenceMatcher

import numpy as np
import pytest
from support import RATE, hear, turns

from streamer.audio.endpointer import Endpointer
from streamer.audio.files import read_audio
from streamer.audio.vad_events import Utterance
from streamer.words.transcriber import Transcriber
from streamer.words.whisper import Speech, Whisper


@pytest.fixture(scope="module")
def model(whisper):
    return Whisper(whisper)


@pytest.fixture
def given(monkeypatch):
    """All that Whisper is given."""
    found, prepare = [], Transcriber.prepare

    def record(*arguments):
        found.append(prepare(*arguments))
        return found[-1]

    monkeypatch.setattr(Transcriber, "prepare", record)
    return found


def utterances(audio, rate):
    endpointer = Endpointer(rate, audio.shape[1])
    return [e for e in endpointer.push(audio) + endpointer.end() if isinstance(e, Utterance)]


def plain(texts):
    return re.findall(r"\w+", " ".join(filter(None, texts)).lower())


def test_earlier_speech_mends_short_turns(model, reading, data):
    audio, rate = read_audio(data / "calls" / "bank.wav")
    with (data / "calls" / "bank.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["speaker"] == "customer"]
    truth, own = plain(row["text"] for row in rows[:-1]), audio[:, :1]
    alone = model.transcribe([Speech(each.samples, rate) for each in utterances(own, rate)])
    together = turns(hear(reading, own, rate, speakers=1))
    heard = (plain(each.text for each in found) for found in (together, alone))
    likeness = [SequenceMatcher(None, truth, words).ratio() for words in heard]
    assert likeness[0] > 0.9 > likeness[1]


def test_transcripts_do_not_depend_on_chunks(reading, phone_call):
    assert hear(reading, phone_call, 8000, chunk=333) == hear(reading, phone_call, 8000)


def test_a_batch_gives_each_the_transcript_that_it_gets_alone(model, example):
    first, *rest = utterances(example, RATE)[:7]
    context = model.transcribe([Speech(first.samples, RATE)])[0].context
    batch = [Speech(each.samples, RATE, context) for each in rest]
    alone = [model.transcribe([speech])[0].text for speech in batch]
    assert [each.text for each in model.transcribe(batch)] == alone
    assert len(set(alone)) == len(batch)


def test_a_speaker_is_never_given_another_s_speech(reading, example, given):
    found = turns(hear(reading, example[: 21 * RATE]))
    assert len(found) == len(given)
    for speaker in "AB":
        own = [speech for turn, speech in zip(found, given, strict=True) if turn.speaker == speaker]
        assert [len(speech.context.said) for speech in own[:2]] == [0, 1]


@pytest.mark.parametrize("interrupt", [lambda c: c.pause() + c.resume(), lambda c: c.skip(1)])
def test_nothing_from_before_a_pause_or_a_gap_is_heard_after_it(reading, speech, given, interrupt):
    call = reading.open_call(RATE, speakers=1)
    before = turns(call.push(speech[: 4 * RATE]) + interrupt(call))
    assert before[0].text
    call.push(speech[4 * RATE :])
    context = given[len(before)].context
    assert (context.said, context.encoded) == ((), None)


def test_what_is_kept_of_a_speaker_is_bounded(reading, speech, given):
    hear(reading, np.tile(speech, 6), speakers=1)
    kept = [sum(len(each.wave) for each in speech.context.said) / RATE for speech in given]
    assert 5 < max(kept) <= 10
