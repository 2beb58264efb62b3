"""Alert rules and the summary."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import EXAMPLE, RATE, hear, json_lines, make_turn, of_type, run

from streamer import StreamerError, Tracker
from streamer.dialogue.alerts import Alerts
from streamer.dialogue.rules import DEFAULT_RULES, make_rules
from streamer.dialogue.summary import Totals
from streamer.events import Party

LABELS = ["neutral", "happy", "sad", "angry"]
PARTIES = [Party(0, "A", "customer", True), Party(1, "B", "agent", False)]
ANGER = {"name": "anger", "kind": "emotion", "emotions": ["angry"], "seconds": 4, "window": 10}
NO_DEFAULTS = [{"name": rule.name, "enabled": False} for rule in DEFAULT_RULES]


def joined(keeper, parties=PARTIES):
    for party in parties:
        keeper.join(party)
    return keeper


def only(tables, score_agents=False):
    return make_rules([*tables, *NO_DEFAULTS], LABELS, score_agents)


def watch(rules, story, seconds=2.0):
    """One speaker's turns, a letter each, and the changes as (turn, state, causes)."""
    alerts, changes = joined(Alerts(only(rules))), []
    for number, letter in enumerate(story, 1):
        label = next(label for label in LABELS if label[0] == letter)
        turn = make_turn(number, "A", 3 * number, 3 * number + seconds, label)
        changes += [(number, change.state, change.turns) for change in alerts.on_turn(turn, [])]
    return changes


def test_anger_is_raised_once_names_its_turns_and_is_cleared_by_recovery():
    assert watch([ANGER], "nnanaaannannnn") == [
        (5, "raised", [3, 5]),
        (13, "cleared", [11, 12, 13]),
    ]


def test_anger_must_fill_seconds_of_the_window_however_it_is_cut():
    assert watch([ANGER], "annnnannnna") == []
    assert watch([ANGER], "a" * 10, seconds=0.5) == [(8, "raised", [*range(1, 9)])]
    assert watch([ANGER], "a", seconds=4) == [(1, "raised", [1])]


def test_a_cleared_alert_rests_for_its_cool_down():
    story = "aannn" + "a" * 12
    assert [n for n, *_ in watch([ANGER | {"cooldown": 0}], story)] == [2, 5, 7]
    assert [n for n, *_ in watch([ANGER | {"cooldown": 30}], story)] == [2, 5, 15]


def test_rules_use_the_probabilities_and_not_the_decoded_label():
    alerts = joined(Alerts(only([ANGER])))
    (change,) = alerts.on_turn(make_turn(1, "A", 0, 5, "angry", emotion="neutral"), [])
    assert (change.kind, change.speaker, change.role) == ("emotion", "A", "customer")


def test_a_rule_for_one_role_leaves_others_alone():
    alerts = joined(Alerts(only([ANGER | {"role": "agent"}], True)))
    assert alerts.on_turn(make_turn(1, "A", 0, 5, "angry"), []) == []


def test_a_fall_needs_a_height_and_a_bad_landing():
    fall = [{"name": "fall", "kind": "fall", "threshold": 0.7, "seconds": 4}]
    assert watch(fall, "nnnaa") == [(5, "raised", [4, 5])]
    assert watch(fall, "aaaaaa") == watch(fall, "hhhnnn") == []
    low = [{"name": "low", "kind": "sentiment", "threshold": -0.5, "seconds": 4}]
    assert watch(low, "sna") == [(3, "raised", [1, 3])]


@given(st.text("nnhsaa", max_size=80), st.floats(0.2, 2.9))
def test_each_rule_alternates_and_blames_only_turns_that_have_been(story, seconds):
    for rule in (ANGER, {"name": "fall", "kind": "fall", "threshold": 0.5, "seconds": 3}):
        for index, (number, state, causes) in enumerate(watch([rule], story, seconds)):
            assert state == ("raised", "cleared")[index % 2]
            assert max(causes) == number


def weigh(chances, seconds=1.5, inputs=("words",), rest="neutral"):
    """The changes of a rule with `evidence`, for turns that are angry with these probabilities."""
    alerts, changes = joined(Alerts(only([ANGER | {"evidence": 2}]))), []
    for number, chance in enumerate(chances, 1):
        scores = {"probabilities": {"angry": chance, rest: 1 - chance}, "inputs": [*inputs]}
        turn = make_turn(number, "A", 3 * number, 3 * number + seconds, rest, **scores)
        changes += [(number, change.state, change.turns) for change in alerts.on_turn(turn, [])]
    return changes


def test_two_clear_complaints_or_one_certain_one_are_enough_evidence():
    assert weigh([0.1, 0.7]) == weigh([0.4, 0.4, 0.4]) == []
    assert weigh([0.1, 0.7, 0.2, 0.7]) == [(4, "raised", [2, 4])]
    assert weigh([0.1, 0.9]) == [(2, "raised", [2])]


def test_evidence_fades_and_needs_words_and_more_than_a_moment():
    assert weigh([0.7, 0.1, 0.1, 0.1, 0.7]) == []
    assert weigh([0.99, 0.99], inputs=["voice"]) == []
    assert weigh([0.95], seconds=0.4) == []


def test_one_long_doubtful_turn_is_enough_only_for_a_voice_alone():
    assert weigh([0.52], seconds=6) == []
    assert weigh([0.52], seconds=6, inputs=["voice"]) == [(1, "raised", [1])]


def test_an_alert_outlasts_routine_words_while_the_anger_lingers():
    assert weigh([0.95] + [0.2] * 10) == [(1, "raised", [1])]
    assert weigh([0.95] + [0.1] * 10) == [(1, "raised", [1]), (5, "cleared", [2, 3, 4, 5])]


def test_real_thanks_clear_an_alert_at_once():
    assert weigh([0.95, 0.05], rest="happy") == [(1, "raised", [1]), (2, "cleared", [2])]
    assert weigh([0.95, 0.05]) == [(1, "raised", [1])]


@given(st.lists(st.floats(0, 1), max_size=60), st.floats(0.1, 2.9))
def test_evidence_alternates_and_blames_only_turns_that_point_its_way(chances, seconds):
    for index, (number, state, causes) in enumerate(weigh(chances, seconds)):
        assert (state, max(causes)) == (("raised", "cleared")[index % 2], number)
        assert all((chances[turn - 1] >= 0.3) == (state == "raised") for turn in causes)


def test_rules_add_to_the_defaults_unless_they_replace_one_or_turn_it_off():
    def rules(*tables):
        return {rule.name: rule for rule in make_rules([*tables], LABELS, False)}

    defaults = {rule.name: rule for rule in DEFAULT_RULES}
    assert [*rules(ANGER)] == [*defaults, "anger"]
    patient = rules({"name": "long silence", "kind": "silence", "seconds": 90})
    assert ([*patient], patient["long silence"].seconds) == ([*defaults], 90)
    assert defaults.keys() - rules({"name": "long silence", "enabled": False}) == {"long silence"}
    assert rules(ANGER | {"enabled": False}) == defaults
    assert rules() == {}
    with pytest.raises(StreamerError, match="no default rule is called 'long silense'"):
        rules({"name": "long silense", "enabled": False})


def alerts_of(events):
    return [(event.kind, event.state) for event in events if event.type == "alert"]


@pytest.mark.parametrize("chunk", [333, None])
def test_long_silence_is_raised_while_it_lasts_and_cleared_by_speech(speech, chunk):
    tracker = Tracker(alerts=[{"name": "quiet", "kind": "silence", "seconds": 8}])
    events = hear(tracker, np.concatenate([np.zeros(10 * RATE), speech] * 2), chunk=chunk)
    assert alerts_of(events) == [("silence", "raised"), ("silence", "cleared")]
    raised = next(event for event in events if event.type == "alert")
    (last,) = (event for event in events if event.type == "turn" and [event.turn] == raised.turns)
    assert 8 <= raised.time - last.end < 9.1


def test_talking_over_each_other_is_raised_and_passes(example):
    both = {"name": "both", "kind": "overlap", "seconds": 2, "window": 8}
    tracker = Tracker(alerts=[both, *NO_DEFAULTS])
    together = np.column_stack((example[4 * RATE : 9 * RATE, 0], example[: 5 * RATE, 1]))
    events = hear(tracker, np.pad(together, ((0, 12 * RATE), (0, 0))))
    assert alerts_of(events) == [("overlap", "raised"), ("overlap", "cleared")]
    assert [each.interruptions for each in events[-1].summary.speakers] == [1, 0]
    assert alerts_of(hear(tracker, example)) == []


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ({"threshold": 2}, "threshold"),
        ({"emotions": ["furious"]}, "emotions"),
        ({"secnds": 3}, "secnds"),
        ({"seconds": 11}, "seconds"),
        ({"kind": "mood"}, "kind"),
        ({"role": "agent"}, "role"),
        ({}, "name"),
    ],
)
def test_a_bad_rule_is_refused_by_key(change, key):
    with pytest.raises(StreamerError, match=rf"^alerts\[1\].*{key}"):
        make_rules([ANGER, ANGER | change], LABELS, False)


def test_rules_come_from_the_settings_file_and_a_bad_one_stops_the_start(tmp_path):
    config = tmp_path / "erc.toml"
    config.write_text('[[alerts]]\nname = "any"\nkind = "sentiment"\nthreshold = 1\nseconds = 1\n')
    events = json_lines(
        run(EXAMPLE, "--json", "--config", config, "--roles", "customer,agent").stdout
    )
    assert [(alert["rule"], alert["role"]) for alert in of_type("alert", events)] == [
        ("any", "customer")
    ]
    config.write_text(config.read_text() + "cooldown = -1\n")
    result = run("serve", "--config", config, "--port", 0)
    assert (result.returncode, "alerts[0].cooldown" in result.stderr) == (2, True)


def test_a_summary_worked_by_hand():
    totals = joined(Totals())
    for number, turn in enumerate(
        [
            ("B", 3, 3.5, None),
            ("A", 0, 10, "happy"),
            ("B", 9, 12, None),
            ("A", 11.9, 14.9, "angry"),
            ("A", 16, 23, "sad"),
        ],
        1,
    ):
        totals.add(make_turn(number, *turn))
    summary = totals.summary(30)
    customer, agent = summary.speakers
    assert summary.silence == 8.1
    assert (customer.talk_time, customer.interruptions, agent.talk_time, agent.interruptions) == (
        20,
        0,
        3.5,
        1,
    )
    assert customer.emotions == {"happy": 0.5, "angry": 0.15, "sad": 0.35}
    assert (customer.opening_sentiment, customer.closing_sentiment) == (1, -0.72)
    assert (customer.worst.turn, customer.worst.emotion) == (4, "angry")
    assert (agent.emotions, agent.closing_sentiment, agent.worst) == (None, None, None)


@given(
    st.lists(
        st.lists(st.tuples(st.integers(0, 8), st.integers(1, 10)), max_size=8),
        min_size=1,
        max_size=4,
    )
)
def test_silence_is_the_time_in_which_nobody_speaks(channels):
    spans, spoken = [], set()
    for speaker, steps in zip("ABCD", channels, strict=False):
        end = 0
        for pause, seconds in steps:
            spans.append((end := end + pause + seconds, end - seconds, speaker))
            spoken |= set(range(end - seconds, end))
    totals = joined(Totals(), [Party(0, speaker, None, False) for speaker in "ABCD"])
    for number, (end, start, speaker) in enumerate(sorted(spans)):
        totals.add(make_turn(number, speaker, start, end, None))
    assert totals.summary(200).silence == 200 - len(spoken)
