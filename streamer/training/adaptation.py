"""Adapt a bundle to a user's own labelled calls."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from streamer.bundle import Bundle
from streamer.dialogue.cell import LONG_PAUSE_S
from streamer.errors import InputError
from streamer.training import progress
from streamer.training.bundling import Draft, read_draft, write_bundle
from streamer.training.dialogue_rnn import DialogueRNN
from streamer.training.labelled import LabelledTurn, by_call
from streamer.training.measuring import Measured, measure_calls
from streamer.training.network import Cell, LiveStep
from streamer.training.projection import linear
from streamer.training.recipe import Variant
from streamer.training.relabelling import refit_projection, relabel
from streamer.training.trainer import (
    Dialogue,
    fit,
    label_scores,
    number_parties,
    predict,
    rows_by_call,
    split_turns,
)

MAX_LABELS = 32
_HEARINGS, _ENOUGH_TURNS = 4, 4000  # few turns are heard again, through other channels
_BATCH, _WINDOW = 32, 16
# Dialogues are mostly recomposed, lest the order of a few calls be learnt by heart.
_MOST_AS_SPOKEN, _CALLS_FOR_THAT, _SAME_LABEL = 0.6, 200, 0.6
_WITHOUT_WORDS = 0.4
_BALANCE = 0.5
_RATE = 3e-3


class _Network(nn.Module):
    def __init__(self, tone: nn.Linear, cell: Cell, labels: int) -> None:
        super().__init__()
        self.tone, self.rnn = copy.deepcopy(tone), DialogueRNN(cell, labels)

    def forward(self, inputs: Sequence[Tensor], *rest: Any) -> Tensor:
        *voice, words, read = inputs
        return self.rnn([*voice, self.tone(words), read], *rest)


class _Material:
    """Every turn's tensors. Those of voices are (hearings, turns, ...)."""

    def __init__(self, calls: list[list[LabelledTurn]], measured: list[Measured], step: LiveStep):
        self.turns = [turn for call in calls for turn in call]
        self.calls = rows_by_call(calls)
        self.people = number_parties(turn.person for turn in self.turns)
        shape = max(1, *(len(each.voices) for each in measured)), len(measured)
        self.voices, self.cues = (
            torch.zeros(*shape, step.project.in_features),
            torch.zeros(*shape, 3),
        )
        self.words = torch.zeros(len(measured), step.tone.in_features)
        for row, each in enumerate(measured):
            for hearing, voice in enumerate(each.voices):
                self.voices[hearing, row] = torch.from_numpy(voice.vector)
                self.cues[hearing, row] = torch.from_numpy(voice.cues)
            if each.words is not None:
                self.words[row] = torch.from_numpy(each.words)
        self.heard = torch.tensor([[bool(each.voices)] for each in measured]).float()
        self.read = torch.tensor([[each.words is not None] for each in measured]).float()
        self.pause = torch.tensor([[pause] for call in calls for pause in _pauses(call)])

    def dialogue(
        self,
        rows: np.ndarray,
        features: Tensor,
        targets: Tensor,
        hearing: int = 0,
        read: bool = True,
    ) -> Dialogue:
        heard = self.heard[rows]
        voice = features[hearing, rows], self.cues[hearing, rows], self.pause[rows], heard
        words = self.words[rows], self.read[rows] * (1 if read else 1 - heard)
        return Dialogue((*voice, *words), number_parties(self.people[rows].tolist()), targets[rows])

    def score(self, network: _Network, project: nn.Linear) -> Tensor:
        """Each turn's probabilities, in the calls as they were."""
        features = project(self.voices[:1]).detach()
        calls = [self.dialogue(rows, features, self.people) for rows in self.calls]
        return predict(network, calls).softmax(1)


def adapt(
    turns: Sequence[LabelledTurn], model: Bundle, variant: Variant, steps: int, seed: int, out: Path
) -> dict[str, Any]:
    """Measure the gain on people who were left out; then fit on everyone, and write the bundle."""
    calls, base = by_call(turns), read_draft(model)
    turns = [turn for call in calls for turn in call]
    names = {turn.label for turn in turns if turn.label}
    if not 2 <= len(names) <= MAX_LABELS:
        raise InputError(f"the turns have {len(names)} label(s); 2 to {MAX_LABELS} are needed")
    splits = np.array(split_turns(turns, seed))
    hearings = min(max(_ENOUGH_TURNS // len(turns), 1), _HEARINGS)
    torch.set_num_threads(1)  # what follows is many tiny steps, which threads only slow down
    material = _Material(calls, measure_calls(model, calls, hearings), base.step)
    old_labels = list(base.polarity)
    unchanged = _Network(base.step.tone, base.step.cell, len(old_labels))
    before = material.score(unchanged, base.step.project)

    def fit_on(used: np.ndarray, title: str) -> tuple[Draft, _Network]:
        return _fit(material, used, before, base, variant, steps, seed, title)

    labelled = np.array([turn.label is not None for turn in turns])
    tested = np.flatnonzero(
        labelled & (splits == ("test" if "test" in splits[labelled] else "dev"))
    )
    trial, network = fit_on(labelled & (splits == "train"), "Trial")
    after, truth = material.score(network, trial.step.project), [turns[n].label for n in tested]
    final = fit_on(labelled, "Bundle")[0]
    write_bundle(out, final._replace(name=out.resolve().name))
    return {
        "labels": final.polarity,
        "held_out": {"speakers": len(material.people[tested].unique()), "turns": len(tested)},
        "before": label_scores(truth, [old_labels[n] for n in before[tested].argmax(1)]),
        "after": label_scores(truth, [[*trial.polarity][n] for n in after[tested].argmax(1)]),
    }


def _fit(
    material: _Material,
    used: np.ndarray,
    before: Tensor,
    base: Draft,
    variant: Variant,
    steps: int,
    seed: int,
    title: str,
) -> tuple[Draft, _Network]:
    torch.manual_seed(seed)
    given = [turn.label if use else None for turn, use in zip(material.turns, used, strict=True)]
    mixes = {
        label: torch.tensor([float(label == old) for old in base.polarity])
        if label in base.polarity
        else before[[each == label for each in given]].mean(0)
        for label in sorted({label for label in given if label})
    }
    if len(mixes) < 2:
        raise InputError("the speakers that are left for training have only one label; add more")
    labels = sorted(mixes, key=lambda label: -mixes[label][0])  # the first is the level voice's
    matrix = torch.stack([mixes[label] for label in labels])
    known = torch.tensor([label in base.polarity for label in labels])
    cell = relabel(base.step.cell, matrix, known, labels, variant)
    targets = torch.tensor([labels.index(label) if label else -1 for label in given])
    project, features = _refit(material, base.step.project, cell, targets)

    network = _Network(base.step.tone, cell, len(labels)).requires_grad_()
    batches = _draw(material, features, targets, np.random.default_rng(seed))
    fit(network, (next(batches) for _ in progress.show(range(steps), title, steps)), steps, _RATE)
    polarity = (matrix @ torch.tensor([*base.polarity.values()])).clamp(-1, 1).tolist()
    step, backward = (
        LiveStep(project, base.step.speech, network.tone, each) if isinstance(each, Cell) else None
        for each in (cell, network.rnn.backward)
    )
    assert step
    rounded = {label: round(value, 2) for label, value in zip(labels, polarity, strict=True)}
    return base._replace(
        polarity=rounded, step=step, backward=backward, review=network.rnn.review
    ), network


def _refit(
    material: _Material, project: nn.Linear, cell: Cell, targets: Tensor
) -> tuple[nn.Linear, Tensor]:
    """Move the projection, so that each label's turns lie where the cell expects them."""
    with torch.no_grad():
        features, usable = project(material.voices), (targets >= 0) & (material.heard[:, 0] > 0)
        if not usable.any():
            return project, features
        rotate = cell.filter.rotate
        wanted = (cell.filter.patterns[-1] - rotate.bias) @ torch.linalg.pinv(rotate.weight.T)
        errors = torch.where(usable[:, None], wanted[targets] - features, torch.nan)
        people = material.people.expand(len(features), -1)
        groups = people * len(features) + torch.arange(len(features))[:, None]
        rarity = (1 / targets[usable].bincount(minlength=len(wanted)).clamp(min=1))[targets]
        weight, bias, held_out = refit_projection(
            material.voices.flatten(0, 1),
            errors.flatten(0, 1),
            rarity.repeat(len(features)),
            groups.flatten(),
            people.flatten(),
        )
        moved = linear(project.weight + weight, project.bias + bias)
        return moved, features + held_out.view_as(features)


def _draw(
    material: _Material, features: Tensor, targets: Tensor, rng: np.random.Generator
) -> Iterator[list[Dialogue]]:
    labelled, labels = np.flatnonzero(targets >= 0), targets.numpy()
    call_of = {row: rows for rows in material.calls for row in rows}
    as_spoken = _MOST_AS_SPOKEN * min(1, len(material.calls) / _CALLS_FOR_THAT)
    chances = (
        np.bincount(labels[labelled])[labels].clip(min=1) ** -_BALANCE
    )  # rare labels are drawn more often
    own_rows = defaultdict(list)
    for row in labelled:
        own_rows[int(material.people[row])].append(row)

    def rows_around(row: int) -> np.ndarray:
        if rng.random() < as_spoken:
            call = call_of[row]
            start = np.clip(row - call[0] - rng.integers(_WINDOW), 0, max(0, len(call) - _WINDOW))
            return call[start : start + _WINDOW]
        own = np.array(own_rows[int(material.people[row])])
        rows: list[int] = []
        left = own[np.argsort(rng.exponential(size=len(own)) / chances[own])][:200].tolist()
        while left and len(rows) < _WINDOW // 2:
            alike = rows and rng.random() < _SAME_LABEL
            rows.append(next((n for n in left if alike and labels[n] == labels[rows[-1]]), left[0]))
            left.remove(rows[-1])
        return np.array(rows)

    while True:
        yield [
            material.dialogue(
                rows_around(row),
                features,
                targets,
                int(rng.integers(len(features))),
                rng.random() > _WITHOUT_WORDS,
            )
            for row in rng.choice(labelled, _BATCH)
        ]


def _pauses(call: Sequence[LabelledTurn]) -> Iterator[float]:
    last: dict[object, float] = {}
    for turn in call:
        key = turn.person, turn.audio
        yield float(np.clip((turn.start or 0) - last.get(key, -np.inf), 0, LONG_PAUSE_S))
        last[key] = turn.end or -np.inf
