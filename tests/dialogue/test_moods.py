from support import make_turn

from streamer import Party
from streamer.session.timeline import Timeline


def timeline_of(*labels, role="customer", **more):
    timeline = Timeline("c", [])
    timeline.join(Party(0, "A", role, True))
    for number, label in enumerate(labels, 1):
        say(timeline, number, "A", label, **more)
    return timeline


def say(timeline, number, speaker, label, **more):
    turn = make_turn(number, speaker, 3 * number, 3 * number + 2, label, text="secret", **more)
    fields = {name: getattr(turn, name) for name in turn.__struct_fields__}
    timeline.add_turn(fields, turn.start, turn.end)


def describe(*labels, **more):
    return timeline_of(*labels, **more).moods.describe(None)


def test_it_says_how_they_sound_and_which_way_that_is_going():
    assert describe() == "It is not known how they sound."
    assert describe("sad", confidence=0.4, role=None) == "Speaker A may be sad."
    assert describe("angry", "neutral") == "The customer sounds neutral; their mood is improving."
    assert describe("neutral", "angry", "angry", arousal=0.6) == (
        "The customer sounds angry (2 turns in a row), and more worked up than usual; "
        "their mood is getting worse."
    )
    assert describe("happy", *["angry"] * 8).endswith("(8 turns in a row); their mood is steady.")


def test_a_turn_with_no_scores_changes_nothing():
    assert describe("neutral", "angry", None) == describe("neutral", "angry")


def test_it_picks_by_name_or_role_and_forgets_whoever_proves_to_be_staff():
    timeline = timeline_of("angry")
    timeline.join(Party(1, "B", None, True))
    say(timeline, 2, "B", "happy")
    describe = timeline.moods.describe
    assert describe(None) == "The customer sounds angry. Speaker B sounds happy."
    assert describe("Customer") == describe("a") == "The customer sounds angry."
    timeline.join(Party(1, "B", "agent", False))
    assert describe("B") == describe("agent") == "It is not known how they sound."
