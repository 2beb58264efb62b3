"""Turns that the caller's own detector and recogniser made."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from support import END, RATE, ROOT, dial, hear, read_all, refusal, turns

from streamer import StreamerError, to_json
from streamer.storage.summary import SummaryBuilder

TEXT = "Thank you for calling the help desk."


@pytest.fixture(scope="module")
def sentence(speech):
    return speech[: 5 * RATE]


def say(tracker, *arguments, **details):
    (turn,) = turns(tracker.open_chat().say("customer", *arguments, **details))
    return turn


def test_voice_and_words_are_scored_together_or_alone(tracker, sentence):
    both, voice = say(tracker, TEXT, audio=sentence), say(tracker, audio=sentence)
    words = say(tracker, TEXT)
    assert [turn.inputs for turn in (both, voice, words)] == [
        ["voice", "words"],
        ["voice"],
        ["words"],
    ]
    assert len({turn.sentiment for turn in (both, voice, words)}) == 3
    assert (both.text, voice.text, words.start) == (TEXT, None, None)
    assert say(tracker, " ", audio=sentence).probabilities == voice.probabilities


def test_a_phrase_gets_the_scores_that_a_call_gives_it_however_it_is_padded(tracker, sentence):
    first_end = turns(hear(tracker, sentence))[0].end
    phrase = np.pad(sentence[: round(first_end * RATE)], RATE)
    (expected,) = turns(hear(tracker, phrase, speakers=1))
    turn = say(tracker, audio=np.pad(phrase, (0, 9 * RATE)))
    assert (turn.start, turn.end, turn.prosody) == (expected.start, expected.end, expected.prosody)
    assert turn.probabilities == pytest.approx(expected.probabilities, abs=0.01)


def test_a_long_utterance_is_one_turn_that_counts_only_its_speech(tracker, speech):
    audio = np.tile(speech, 4)
    phrases = turns(hear(tracker, audio, speakers=1))
    turn = say(tracker, audio=audio)
    assert len(phrases) > 4
    assert turn.seconds == pytest.approx(sum(each.seconds for each in phrases), abs=0.01)
    pitches = [each.prosody.pitch_hz for each in phrases]
    assert min(pitches) <= turn.prosody.pitch_hz <= max(pitches)


def test_bytes_and_other_rates_are_taken(tracker, phone_call):
    samples = phone_call[: 5 * 8000, 1]
    turn = say(tracker, audio=samples.tobytes(), rate=8000)
    assert turn.inputs == ["voice"]
    assert turn.probabilities == say(tracker, audio=samples, rate=8000).probabilities


@pytest.mark.parametrize("audio", [b"", np.zeros(1), np.zeros(RATE), np.full(RATE, np.nan)])
def test_audio_with_no_speech_is_still_one_turn(tracker, audio):
    assert (say(tracker, audio=audio).emotion, say(tracker, TEXT, audio=audio).inputs) == (
        None,
        ["words"],
    )


def test_an_agent_s_voice_is_timed_and_never_measured(tracker, sentence, monkeypatch):
    monkeypatch.setattr(tracker.bundle.extractor, "measure", None)
    turn = say(tracker, TEXT, audio=sentence, role="agent")
    assert (turn.emotion, turn.prosody, turn.seconds > 3) == (None, None, True)


@pytest.mark.parametrize(
    ("details", "cause"),
    [
        ({}, "needs text, audio or both"),
        ({"audio": np.zeros((99, 2))}, "shape"),
        ({"audio": b"odd"}, "odd number of bytes"),
        ({"audio": b"", "rate": 16}, "the rate"),
        ({"audio": np.zeros(121 * 8000), "rate": 8000}, "120 s"),
    ],
)
def test_a_refused_turn_leaves_no_trace(tracker, details, cause):
    chat, fresh = (tracker.open_chat(call="c", roles="customer,agent") for _ in range(2))
    with pytest.raises(StreamerError, match=cause):
        chat.say("first", **details)
    assert chat.say("second", TEXT) == fresh.say("second", TEXT)


def test_spoken_and_typed_turns_share_one_clock(tracker, sentence):
    chat, rebuilt = tracker.open_chat(), SummaryBuilder()
    events = chat.say("customer", TEXT, audio=sentence) + chat.say("agent", "Hello there.")
    for event in events + chat.say("customer", audio=sentence) + chat.say("customer", "Bye."):
        rebuilt.add(event)
    assert rebuilt.summary() == chat.summary()
    assert chat.describe().startswith("The customer")


async def test_the_websocket_gives_what_python_does(serve, tracker, sentence):
    chat, data = tracker.open_chat(call="c"), sentence.tobytes()
    expected = chat.say("customer", TEXT, audio=sentence) + chat.say("agent", "Yes?")
    expected += chat.say("customer", audio=sentence) + chat.end()
    said = [("customer", TEXT), ("agent", "Yes?"), ("customer", None)]
    both, typed, voice = (json.dumps({"type": "text", "speaker": s, "text": t}) for s, t in said)
    async with dial(await serve(), "/v1/text?call=c&rate=16000&encoding=f32le") as socket:
        for frame in (data[:1001], data[1001:], both, typed, data, voice, END):
            await socket.send(frame)
        assert await read_all(socket) == [json.loads(to_json(event)) for event in expected]


@pytest.mark.parametrize(
    ("query", "audio", "cause"),
    [
        ("", bytes(100), "needs a rate"),
        ("rate=8000", bytes(101), "middle of a sample"),
        ("rate=8000&encoding=mulaw", bytes(121 * 8000), "120 s"),
        ("rate=8000", b"", "needs text, audio or both"),
    ],
    ids=["no rate", "odd", "long", "nothing"],
)
async def test_the_websocket_names_what_is_wrong(serve, query, audio, cause):
    server = await serve()
    assert (await refusal(server, "/v1/text?rate=16"))[0] == 400
    async with dial(server, f"/v1/text?{query}") as socket:
        await socket.send(audio)
        if cause not in ("needs a rate", "120 s"):
            await socket.send('{"type":"text","speaker":"customer"}')
        assert cause in (await read_all(socket))[-2]["message"]


def test_the_manual_s_first_program_runs():
    manual = (ROOT / "docs" / "voice-agents.md").read_text()
    program = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    result = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True)
    assert len(program.splitlines()) < 20
    assert result.stdout.count(b"['voice', 'words']") == 2, result.stderr
