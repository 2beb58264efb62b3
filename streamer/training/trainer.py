"""The one loop that fits a DialogueRNN of any variant to labelled calls, and how it is scored."""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from streamer.errors import InputError
from streamer.training.labelled import LabelledTurn
from streamer.training.scores import agreement

_WARM_UP = 0.1
_HELD_OUT = 0.25


class Dialogue(NamedTuple):
    """Each tensor has a row for each turn, or in a batch is (dialogues, turns, ...)."""

    inputs: tuple[Tensor, ...]
    party: Tensor
    targets: Tensor  # a label's index or -1; for regression, values or NaN
    faces: Tensor | None = None  # (turns, parties, size)


Forward = Callable[[Sequence[Tensor], Tensor, Tensor, Tensor | None], Tensor]


def number_parties(speakers: Iterable[object]) -> Tensor:
    """In order of first speech."""
    numbers: dict[object, int] = {}
    return torch.tensor([numbers.setdefault(speaker, len(numbers)) for speaker in speakers])


def rows_by_call(calls: Sequence[Sequence[LabelledTurn]]) -> list[np.ndarray]:
    """Each call's places among all the turns, taken one call after another."""
    ends = np.cumsum([len(call) for call in calls])
    return np.split(np.arange(ends[-1]), ends[:-1])


def run(network: Forward, dialogues: Sequence[Dialogue]) -> Tensor:
    """The outputs of all turns, one dialogue after another."""

    def padded(parts: Iterable[Tensor]) -> Tensor:
        return pad_sequence([*parts], batch_first=True)

    lengths = torch.tensor([len(dialogue.party) for dialogue in dialogues])
    inputs = [padded(parts) for parts in zip(*(d.inputs for d in dialogues), strict=True)]
    seen = [dialogue.faces for dialogue in dialogues if dialogue.faces is not None]
    outputs = network(
        inputs, padded(d.party for d in dialogues), lengths, padded(seen) if seen else None
    )
    return outputs[torch.arange(outputs.shape[1]) < lengths[:, None]]


def predict(network: nn.Module, dialogues: Sequence[Dialogue]) -> Tensor:
    with torch.no_grad():
        starts = range(0, len(dialogues), 64)
        return torch.cat([run(network.eval(), dialogues[at : at + 64]) for at in starts])


def fit(
    network: nn.Module,
    batches: Iterable[Sequence[Dialogue]],
    steps: int,
    rate: float,
    merit: Callable[[], float] | None = None,
    checks: int = 1,
) -> None:
    """With `merit`, it is asked `checks` times, and the best weights are kept."""
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    best, kept = -np.inf, None
    for batch, step in zip(batches, range(1, steps + 1), strict=False):
        done = step / (steps + 1)
        optimiser.param_groups[0]["lr"] = rate * min(1, done / _WARM_UP) * (1 - done)
        outputs = run(network.train(), batch)
        optimiser.zero_grad()
        loss(outputs, torch.cat([dialogue.targets for dialogue in batch])).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        if merit and (steps - step) % max(1, steps // checks) == 0 and (now := merit()) > best:
            best, kept = now, copy.deepcopy(network.state_dict())
    if kept:
        network.load_state_dict(kept)
    network.eval()


def loss(outputs: Tensor, targets: Tensor) -> Tensor:
    """Turns with no target carry none."""
    if targets.is_floating_point():
        known = ~targets.isnan()
        return (outputs[known] - targets[known]).square().sum() / known.sum().clamp(min=1)
    total = nn.functional.cross_entropy(outputs, targets, ignore_index=-1, reduction="sum")
    return total / (targets >= 0).sum().clamp(min=1)


def label_scores(truth: Sequence[object], said: Sequence[object]) -> dict[str, float]:
    """Percentages."""
    recall, f1 = agreement(truth, said)
    ua = sum(recall.values()) / len(recall)
    return {"ua": round(100 * ua, 1), "weighted_f1": round(100 * f1, 2)}


def split_turns(turns: Sequence[LabelledTurn], seed: int) -> list[str]:
    """Each turn's split: as given, or else a quarter of the labelled people are `test`."""
    if {"test", "dev"} & {turn.split for turn in turns}:
        splits = [turn.split or "train" for turn in turns]
    else:
        people = sorted({turn.person for turn in turns if turn.label or turn.values})
        if len(people) < 2:
            raise InputError("labelled turns of two speakers or more are needed, to test on one")
        order = np.random.default_rng(seed).permutation(len(people))
        tested = {people[n] for n in order[: max(1, round(_HELD_OUT * len(people)))]}
        splits = ["test" if turn.person in tested else "train" for turn in turns]
    used = {split for turn, split in zip(turns, splits, strict=True) if turn.label or turn.values}
    if "train" not in used or len(used) < 2:
        raise InputError("both the split 'train' and another need labelled turns")
    return splits
