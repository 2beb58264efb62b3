"""The order of turns in calls that are composed for measuring, not for training."""

import random
from collections.abc import Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

SHIFT_CHANCE = 0.3

Item = TypeVar("Item")


class Line(NamedTuple, Generic[Item]):
    party: int
    item: Item
    label: str
    previous: str | None  # the same speaker's last label


def write_script(
    speakers: Sequence[Mapping[str, Sequence[Item]]], turns: int, rng: random.Random
) -> list[Line[Item]]:
    """Give each speaker's items, by label, a random order; `turns` counts all speakers' together.

    An item is repeated only in a call too long for its speaker, and then as late as possible.
    A speaker with one label stops instead, since repeats would be all that was left.
    """
    lines = []
    for party, items in enumerate(speakers):
        left: dict[str, list[Item]] = {label: [] for label in items}
        count = -(-turns // len(speakers))
        if len(items) == 1:
            count = min(count, *map(len, items.values()))
        previous, label = None, rng.choice(sorted(items))
        own = []
        for _ in range(count):
            left[label] = left[label] or rng.sample(items[label], len(items[label]))
            own.append(Line(party, left[label].pop(), label, previous))
            previous, others = label, sorted(items.keys() - {label})
            if others and (not left[label] or rng.random() < SHIFT_CHANCE):
                label = rng.choice(others)
        lines.append(own)
    order = [party for party, own in enumerate(lines) for _ in own]
    rng.shuffle(order)
    queues = [iter(own) for own in lines]
    return [next(queues[party]) for party in order]
