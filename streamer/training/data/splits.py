"""The division of labelled turns into calls and into splits."""

from collections.abc import Sequence

import numpy as np

from streamer.errors import InputError
from streamer.evaluation.labelled import LabelledTurn

_HELD_OUT = 0.25


def rows_by_call(calls: Sequence[Sequence[LabelledTurn]]) -> list[np.ndarray]:
    """Each call's places among all the turns, taken one call after another."""
    ends = np.cumsum([len(call) for call in calls])
    return np.split(np.arange(ends[-1]), ends[:-1])


def split_turns(turns: Sequence[LabelledTurn], seed: int) -> list[str]:
    """Each turn's split: as given, or else a quarter of the labelled people are `test`."""
    if {"test", "dev"} & {turn.split for turn in turns}:
        splits = [turn.split or "train" for turn in turns]
    else:
        people = sorted({turn.person for turn in turns if turn.is_labelled})
        if len(people) < 2:
            raise InputError("labelled turns of two speakers or more are needed, to test on one")
        order = np.random.default_rng(seed).permutation(len(people))
        tested = {people[n] for n in order[: max(1, round(_HELD_OUT * len(people)))]}
        splits = ["test" if turn.person in tested else "train" for turn in turns]
    used = {split for turn, split in zip(turns, splits, strict=True) if turn.is_labelled}
    if "train" not in used or len(used) < 2:
        raise InputError("both the split 'train' and another need labelled turns")
    return splits
