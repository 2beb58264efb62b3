"""What the shipped models make of words, alone and in their dialogue."""

import pytest
from support import turns

from streamer import Tracker
from streamer.events import Alert

COMPLAINTS = (
    ("customer", "I have been charged twice again, and nobody has answered my emails."),
    ("customer", "Frankly I am sick of chasing you for my own money."),
)
DETAILS = (
    ("agent", "What is the postcode on the account?"),
    ("customer", "It is LS6 2QT, the flat on the second floor."),
    ("agent", "And the name of the bank?"),
    ("customer", "It is the building society on the high street, the joint account."),
)
THANKS = (
    ("agent", "I have refunded both payments, and added a free month."),
    ("customer", "Oh, that is such a relief, thank you so much for sorting it out."),
    ("customer", "You have been really kind, I do appreciate it. Have a lovely afternoon."),
    ("customer", "Yes, that is everything for today, many thanks again."),
)


@pytest.fixture(scope="module", params=["default", "open"])
def model(request):
    return Tracker(request.param)


def play(tracker, *lines):
    chat = tracker.open_chat()
    return [event for line in lines for event in chat.say(*line)] + chat.end()


def last(tracker, *lines):
    return turns(play(tracker, *lines))[-1]


def anger_alerts(events):
    return [e.state for e in events if isinstance(e, Alert) and e.rule == "sustained anger"]


def test_routine_details_do_not_clear_an_alert_and_real_thanks_do(model):
    assert anger_alerts(play(model, *COMPLAINTS, *DETAILS)) == ["raised"]
    assert (
        last(model, *COMPLAINTS, *DETAILS[:2]).sentiment < last(model, *DETAILS[:2]).sentiment - 0.3
    )
    events = play(model, *COMPLAINTS, *DETAILS, *THANKS)
    assert anger_alerts(events) == ["raised", "cleared"]
    assert turns(events)[-2].emotion == "happy"


def test_a_demand_for_a_manager_is_enough_and_a_mention_of_one_is_not(model):
    demand, mention = "Put me through to your manager, now.", "My manager asked me to order paper."
    assert anger_alerts(play(model, ("customer", demand))) == ["raised"]
    assert anger_alerts(play(model, ("customer", mention), *DETAILS)) == []


def test_what_the_agent_said_changes_what_fine_means(model):
    def fine_after(*replies):
        request = ("customer", "I was charged a late fee, but I paid on time.")
        return last(
            model, request, *(("agent", r) for r in replies), ("customer", "Fine.")
        ).sentiment

    refused = fine_after("I cannot remove that fee.", "There is nothing we can do about it.")
    assert refused < fine_after("I have removed that fee.", "It is back in your account.") - 0.03


@pytest.mark.parametrize(
    ("calm", "upset"),
    [
        ("I am not annoyed at all, I only wondered.", "I am not at all happy about this."),
        ("The engineer has been 😊", "The engineer has been 😠"),
        ("Oh lovely, it has come early.", "Oh lovely, cancelled again, just what I needed."),
        ("That is the blue straw hat.", "That is the last straw."),
    ],
)
def test_negation_emoji_sarcasm_and_idiom_count(model, calm, upset):
    assert last(model, ("customer", calm)).emotion in ("neutral", "happy")
    assert last(model, ("customer", upset)).sentiment < -0.35


def test_hindsight_does_not_colour_a_greeting_with_a_later_complaint():
    events = play(Tracker(hindsight=True), *DETAILS, *COMPLAINTS)
    emotions = [turn.emotion for turn in turns(events) if turn.role == "customer"]
    assert (emotions[:2], emotions[-1]) == (["neutral", "neutral"], "angry")
