import random
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from streamer.evaluation.composer import SHIFT_PROBABILITY, compose_call

COUNTS = st.dictionaries(st.sampled_from("abcd"), st.integers(1, 6), min_size=1)


@given(st.lists(COUNTS, min_size=1, max_size=3), st.integers(1, 40), st.integers(0, 99))
def test_speakers_get_equal_shares_and_repeat_an_item_only_when_they_must(counts, turns, seed):
    speakers = [
        {label: [(party, label, n) for n in range(count)] for label, count in own.items()}
        for party, own in enumerate(counts)
    ]
    call = compose_call(speakers, turns, random.Random(seed))
    assert call == compose_call(speakers, turns, random.Random(seed))
    share = -(-turns // len(speakers))
    for party, items in enumerate(speakers):
        own = [turn for turn in call if turn.party == party]
        assert len(own) == (share if len(items) > 1 else min(share, *counts[party].values()))
        assert all(turn.item in items[turn.label] for turn in own)
        assert [turn.previous for turn in own] == [None, *(turn.label for turn in own[:-1])]
        uses = Counter(turn.item for turn in own)
        for alike in items.values():
            assert max(uses[item] for item in alike) - min(uses[item] for item in alike) <= 1


def test_labels_shift_at_the_stated_rate():
    call = compose_call([dict.fromkeys("abc", range(5000))], 5000, random.Random(0))
    assert abs(sum(turn.is_shift for turn in call) / 5000 - SHIFT_PROBABILITY) < 0.02
