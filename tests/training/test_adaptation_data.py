"""The features and the dialogues that adaptation learns from."""

import numpy as np
import pytest
import torch
from support import EXAMPLE, ROOT

from streamer.bundle import load_bundle
from streamer.evaluation.labelled import LabelledTurn, by_call, read_turns
from streamer.training.adapt.call_data import CallData, DialogueSampler
from streamer.training.data.batches import UNLABELLED
from streamer.training.data.turn_features import TurnFeatures, extract_features
from streamer.training.nets.bundling import read_parts


@pytest.fixture(scope="module")
def bundle():
    return load_bundle(ROOT / "tests" / "bundles" / "0.2.0")


def test_augmented_voices_differ_from_each_other_but_not_between_runs(bundle):
    calls = by_call(read_turns(EXAMPLE.parent / "labelled.csv"))
    first, second = (
        [[voice.vector for voice in turn.voices] for turn in extract_features(bundle, calls, 4)]
        for _ in range(2)
    )
    np.testing.assert_equal(first, second)
    assert [len(np.unique(versions, axis=0)) for versions in first] == [0, 4, 4, 4, 4]


def test_a_dialogue_is_a_stretch_of_a_call_or_one_person_s_labelled_turns(bundle):
    calls = [[LabelledTurn("", str(n), who) for who in "AB" * (1 + n % 12)] for n in range(100)]
    features = [TurnFeatures([], None, True)] * sum(map(len, calls))
    data, rows = CallData(calls, features, read_parts(bundle).step), torch.arange(len(features))
    targets = torch.where(rows % 5 == 0, UNLABELLED, rows % 3)
    # Each turn's features are its row, which shows where a dialogue's turns came from.
    batches, kinds = DialogueSampler(data, rows[None, :, None], targets, 0).batches(), set()
    for dialogue in (dialogue for _ in range(10) for dialogue in next(batches)):
        drawn = dialogue.inputs.voice_features[:, 0]
        assert len(drawn.unique()) == len(drawn)
        assert len({data.turns[row].call for row in drawn}) == 1
        kinds.add(as_spoken := bool(dialogue.party.any()))
        if as_spoken:
            assert (drawn.diff() == 1).all()
            assert (dialogue.targets != UNLABELLED).any()
        else:
            assert (dialogue.targets != UNLABELLED).all()
    assert kinds == {True, False}
