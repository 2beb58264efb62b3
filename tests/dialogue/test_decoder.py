import itertools
import json
import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import json_lines, run

from streamer.bundle import load_bundle
from streamer.dialogue.decoder import Decoder, DecoderSettings, search

SCORES = st.fixed_dictionaries({label: st.floats(1e-6, 1) for label in "abc"})


@given(
    st.lists(st.tuples(st.sampled_from("XYZ"), SCORES), max_size=40),
    st.floats(0.01, 0.99),
    st.floats(0.1, 5),
)
def test_each_choice_is_the_best_under_the_paper_s_rule(dialogue, shift, alpha):
    decoder, last, blocks = Decoder(DecoderSettings(shift, alpha)), {}, Counter()
    for speaker, scores in dialogue:
        joint = {
            label: chance * shift * (blocks[label] or alpha) / (blocks.total() + alpha)
            for label, chance in scores.items()
        }
        if speaker in last:
            joint[last[speaker]] = scores[last[speaker]] * (1 - shift)
        label = decoder.step(speaker, scores)
        assert math.isclose(joint[label], max(joint.values()))
        blocks[label] += last.get(speaker) != label
        last[speaker] = label


def odds_needed(settings, history):
    decoder = Decoder(settings)
    for label in history:
        decoder.step("A", {label: 1})
    odds = (1.1**n for n in range(200))
    return next(o for o in odds if decoder.choose("A", {"neutral": 1, "angry": o}) == "angry")


def test_a_first_anger_is_as_easy_to_report_after_200_turns(tracker):
    live, mixed = tracker.bundle.description.decoder, ["happy", "sad", "fearful", "neutral"] * 50
    early = odds_needed(live, ["happy", "neutral"])
    assert odds_needed(live, ["neutral"] * 200) <= early
    assert odds_needed(live, mixed) <= 1.25 * early
    assert odds_needed(DecoderSettings(0.4), mixed) > 100


def row(call, speaker, angry, **more):
    scores = {"neutral": 1 - angry, "angry": angry}
    return {"call": call, "speaker": speaker, "probabilities": scores, **more}


def test_decode_keeps_calls_apart_and_other_keys_whole(tmp_path):
    rows = [row(1, "A", 0.9, text="né"), row(2, "A", 0.45), row(1, "A", 0.45, emotion="old")]
    path = tmp_path / "scores.jsonl"
    path.write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, rows)))
    result = run("decode", path, "--shift", 0.3)
    labels = ["angry", "neutral", "angry"]
    assert json_lines(result.stdout) == [
        r | {"emotion": e} for r, e in zip(rows, labels, strict=True)
    ]
    unweighted = json_lines(run("decode", path, "--shift", 0.3, "--weight", 0).stdout)
    assert unweighted[2]["emotion"] == "neutral"


def test_decode_names_each_bad_line_and_goes_on():
    bad = [
        "{",
        '{"call":1}',
        json.dumps(row(1, "A", 2)),
        json.dumps(row(1, "A", math.nan)),
        "[" * 9999,
    ]
    result = run("decode", "-", "--shift", 0.3, input="\n".join([*bad, json.dumps(row(1, "A", 1))]))
    assert result.returncode == 1
    assert [f"line {n}:" in line for n, line in enumerate(result.stderr.splitlines(), 1)] == [
        True
    ] * 5
    assert [r["emotion"] for r in json_lines(result.stdout)] == ["angry"]


@pytest.mark.parametrize("shift", ["0", "1.5", "nan"])
def test_decode_refuses_an_impossible_shift(shift):
    result = run("decode", "-", "--shift", shift, input="")
    assert result.returncode == 2
    assert "--shift" in result.stderr


def joint(dialogue, labels, shift, terms):
    """The paper's equation 1, written out apart from the decoder."""
    chance, last, blocks = 1.0, {}, Counter()
    for (speaker, scores), label in zip(dialogue, labels, strict=True):
        stays = last.get(speaker) == label
        chance *= scores[label]
        if terms != "assignment":
            chance *= 1 - shift if stays else shift
        if terms != "shift" and not stays:
            chance *= (blocks[label] or 1) / (blocks.total() + 1)
        blocks[label] += not stays
        last[speaker] = label
    return chance


@given(
    st.lists(st.tuples(st.sampled_from("XY"), SCORES), min_size=1, max_size=5),
    st.floats(0.05, 0.95),
    st.sampled_from(["both", "shift", "assignment"]),
)
def test_a_wide_beam_equals_exhaustive_search(dialogue, shift, terms):
    every = itertools.product("abc", repeat=len(dialogue))
    best = max(joint(dialogue, labels, shift, terms) for labels in every)
    found = search(dialogue, DecoderSettings(shift, terms=terms), beam=3**5)
    assert math.isclose(joint(dialogue, found, shift, terms), best)


@pytest.fixture(scope="module")
def shipped():
    return load_bundle("open").description.decoder


@given(dialogue=st.lists(st.tuples(st.sampled_from("XYZ"), SCORES), max_size=40))
def test_the_narrowest_search_is_the_live_decoder_and_repeats_give_the_last_pass(shipped, dialogue):
    live = Decoder(shipped)
    for repeats in (1, 2):
        assert search(dialogue, shipped, 1, repeats) == [live.step(*turn) for turn in dialogue]


def test_a_beam_lets_later_turns_decide_an_earlier_one():
    rows = row(1, "A", 0.45), row(2, "A", 0.45), row(1, "A", 0.99)
    text = "\n".join(map(json.dumps, rows))
    result = run("decode", "-", "--shift", 0.2, "--beam", 4, input=text)
    assert [r["emotion"] for r in json_lines(result.stdout)] == ["angry", "neutral", "angry"]
