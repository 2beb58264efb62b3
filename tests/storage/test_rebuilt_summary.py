"""A summary that is worked out from events is the one that the call itself gives."""

from stores import scripted_call

from streamer.events import Gap
from streamer.storage.summary import SummaryBuilder


def summary_of(events):
    builder = SummaryBuilder()
    for event in events:
        builder.add(event)
    return builder.summary()


def test_a_call_with_lost_audio(tracker, phone_call):
    call = tracker.open_call(8000, 2, roles="customer,agent")
    events = call.push(phone_call) + call.skip(3) + call.push(phone_call)
    assert summary_of(events) == call.summary()
    assert [speaker.turns > 1 for speaker in call.summary().speakers] == [True, True]


def test_a_chat(tracker):
    chat, events = tracker.open_chat(), []
    for speaker, text in (("agent", "Hello!"), ("customer", "It broke. " * 30), ("customer", "")):
        events += chat.say(speaker, text)
        assert summary_of(events) == chat.summary()


def test_a_speaker_who_proves_to_be_an_agent_loses_their_scores(tracker):
    chat = tracker.open_chat()
    events = chat.say("Sam", "This is awful.")
    assert summary_of(events).speakers[0].emotions
    events += chat.say("Sam", "Let me look.", role="agent")
    assert summary_of(events) == chat.summary()
    assert summary_of(events).speakers[0].emotions is None


def test_the_time_of_missing_events_is_not_silence():
    start, first, *_, last, _ = scripted_call("c", 20)
    summary = summary_of([start, first, Gap(call="c", seq=None, lost="events", events=18), last])
    assert (summary.duration, summary.silence) == (41, 2)
