"""The dialogue composer: it orders speakers' labelled items, such as clips, into an invented call.

Evaluation, calibration and adaptation all use it. They differ only in how labels follow each other.
"""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

SHIFT_PROBABILITY = 0.3

Item = TypeVar("Item")
# Chooses a speaker's next label, from their last one and each label's number of unused items.
LabelPolicy = Callable[[str | None, Mapping[str, int], random.Random], str]


class ComposedTurn(NamedTuple, Generic[Item]):
    party: int
    item: Item
    label: str
    previous: str | None  # the same speaker's last label

    @property
    def is_shift(self) -> bool:
        return self.previous not in (None, self.label)


def uniform_shifts(last: str | None, unused: Mapping[str, int], rng: random.Random) -> str:
    """Shift to any other label with a fixed probability, or when this one's items are used up."""
    others = sorted(label for label in unused if label != last)
    if last is None or (others and (not unused[last] or rng.random() < SHIFT_PROBABILITY)):
        return rng.choice(others)
    return last


def compose_call(
    speakers: Sequence[Mapping[str, Sequence[Item]]],
    turns: int,
    rng: random.Random,
    next_label: LabelPolicy = uniform_shifts,
) -> list[ComposedTurn[Item]]:
    """Interleave the speakers at random. Each is their items by label, and has an equal share.

    An item is repeated only when its label has no unused one left. A speaker with one label stops
    then instead, since repeats would be all that was left.
    """
    share = math.ceil(turns / len(speakers))
    sides = [
        _draw_turns(party, items, share, rng, next_label) for party, items in enumerate(speakers)
    ]
    order = [party for party, side in enumerate(sides) for _ in side]
    rng.shuffle(order)
    queues = [iter(side) for side in sides]
    return [next(queues[party]) for party in order]


def _draw_turns(
    party: int,
    items: Mapping[str, Sequence[Item]],
    count: int,
    rng: random.Random,
    next_label: LabelPolicy,
) -> list[ComposedTurn[Item]]:
    unused = {label: len(own) for label, own in items.items()}
    if len(items) == 1:
        count = min(count, *unused.values())
    shuffled: dict[str, list[Item]] = {}
    previous, label, side = None, next_label(None, unused, rng), []
    for _ in range(count):
        queue = shuffled[label] = shuffled.get(label) or rng.sample(items[label], len(items[label]))
        side.append(ComposedTurn(party, queue.pop(), label, previous))
        unused[label] = len(queue)
        previous, label = label, next_label(label, unused, rng)
    return side
