"""What the frameworks share. Their own tests are in `frameworks`, which .ci/check-agents runs."""

import numpy as np
import pytest
import soxr
from support import RATE, turns

from streamer.integrations import listener as module
from streamer.integrations.listener import Listener


@pytest.fixture
def events():
    return []


@pytest.fixture
def listener(tracker, events):
    async def publish(event):
        events.append(event)

    return Listener(tracker, "c", {"queue": "q"}, publish)


def pcm(samples):
    return (samples * 32767).astype("<i2").tobytes()


async def test_a_transcript_gets_the_speech_before_it_and_no_older_sound(listener, events, speech):
    sentence = speech[: 5 * RATE]
    listener.hear(pcm(np.concatenate((speech, np.zeros(10 * RATE), sentence))), RATE, 1)
    listener.caller_said(" ")
    listener.caller_said("Thank you for calling.")
    listener.caller_said("And this came late.")
    assert (await listener.describe()).startswith("The customer")
    first, second = turns(events)
    assert (first.inputs, second.inputs) == (["voice", "words"], ["words"])
    assert first.seconds == pytest.approx(3.6, abs=0.4)


async def test_the_format_may_change(listener, events, speech):
    listener.hear(pcm(speech[:RATE]), RATE, 1)
    listener.hear(pcm(soxr.resample(speech[: 5 * RATE], RATE, 48_000).repeat(2)), 48_000, 2)
    listener.caller_said("Thank you for calling.")
    await listener.end()
    assert turns(events)[0].seconds == pytest.approx(3.6, abs=0.4)


async def test_the_agent_s_question_masks_the_answer(listener, events):
    listener.agent_said("What is your password?")
    listener.caller_said("It is marmalade.")
    await listener.end()
    assert [turn.emotion is None for turn in turns(events)] == [True, False]
    assert "marmalade" not in turns(events)[1].text


async def test_a_bad_turn_or_a_backlog_costs_only_itself(listener, events, monkeypatch, caplog):
    monkeypatch.setattr(module, "MAX_WAITING", 2)
    for text in ("long " * 5000, "Hello.", "One too many."):
        listener.caller_said(text)
    await listener.end()
    listener.caller_said("After the end.")
    await listener.end()
    assert [event.type for event in events] == ["call_start", "turn", "call_end"]
    assert (events[0].metadata, len(caplog.messages)) == ({"queue": "q"}, 2)
