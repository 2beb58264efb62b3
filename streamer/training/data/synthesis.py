"""Synthetic training dialogues, made in the space of the projected voice features.

A speaker is either an actor as recorded, or a transplant: an ordinary speaker's baseline with an
actor's emotions added, more or less faintly. So every emotion occurs in every kind of recording.
Rows of features here end with the turn's level in dB.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from streamer.dialogue.cell import LONG_PAUSE_S
from streamer.features.voice import DURATION, LEVEL
from streamer.training.data.batches import NEUTRAL, Batch, Dialogue, TurnInputs, collate
from streamer.training.data.recordings import Recording
from streamer.training.recipe import DialogueRecipe

_PARTIES, _PARTY_PROBABILITIES = (1, 2, 3, 4, 5), (0.2, 0.6, 0.1, 0.05, 0.05)
_STEADY_TURNS = 4
# Shares of dialogues, of speakers and of turns.
_UNSCORED_AGENT = 0.2
_AUTOMATIC_GAIN = 0.3  # lines that hide how loudly someone speaks
_CONTINUATIONS = 0.12  # turns that go on after a pause too short for a change of emotion
_SNIPPETS = 0.08


class _SpeakerTurns(NamedTuple):
    features: np.ndarray
    cues: np.ndarray
    pause: np.ndarray
    targets: np.ndarray


class _Actor:
    def __init__(self, recording: Recording, labels: int) -> None:
        self.rows, self.cues = _with_level(recording), recording.cues
        whole = ~recording.snippet
        self.baseline = self.rows[whole & (recording.label == NEUTRAL)].mean(axis=0)
        self.turns = [np.flatnonzero(whole & (recording.label == n)) for n in range(labels)]
        self.snippets = [np.flatnonzero(~whole & (recording.label == n)) for n in range(labels)]
        self.labels = [n for n in range(labels) if len(self.turns[n])]
        self.offsets = np.zeros((labels, self.rows.shape[1]))  # of each label, from the baseline
        for label in self.labels:
            self.offsets[label] = self.rows[self.turns[label]].mean(axis=0) - self.baseline

    def draw_rows(self, rng: np.random.Generator, labels: np.ndarray) -> np.ndarray:
        """A row with each of these labels. One is repeated only once the others are used up."""
        rows = np.empty(len(labels), int)
        for label in set(labels.tolist()):
            places, snippets = np.flatnonzero(labels == label), self.snippets[label]
            rows[places] = np.resize(rng.permutation(self.turns[label]), len(places))
            brief = places[rng.random(len(places)) < _SNIPPETS][: len(snippets)]
            if len(brief):
                rows[brief] = rng.permutation(snippets)[: len(brief)]
        return rows


class _OrdinarySpeech(NamedTuple):
    """Ordinary speakers have few clips each, so they pool their turn-to-turn variation."""

    baselines: np.ndarray  # a row for each speaker
    deviations: np.ndarray  # a row for each turn, from its speaker's baseline
    cues: np.ndarray

    @classmethod
    def of(cls, recordings: Sequence[Recording]) -> "_OrdinarySpeech | None":
        baselines, deviations, cues = [], [], []
        for recording in recordings:
            rows, count = _with_level(recording), (~recording.snippet).sum()
            if not recording.acted and count > 1:
                baselines.append(rows[~recording.snippet].mean(axis=0))
                deviations.append((rows - baselines[-1]) * (count / (count - 1)) ** 0.5)
                cues.append(recording.cues)
        if not baselines:
            return None
        return cls(np.array(baselines), np.concatenate(deviations), np.concatenate(cues))


class DialogueSynthesiser:
    def __init__(
        self, recordings: Sequence[Recording], polarity: Sequence[float], recipe: DialogueRecipe
    ) -> None:
        self._recipe, self._labels = recipe, len(polarity)
        self.most_negative = int(np.argmin(polarity))  # the label that must never fade from view
        self._actors = [
            _Actor(r, self._labels) for r in recordings if (r.label[~r.snippet] == NEUTRAL).any()
        ]
        counts = np.sum([[bool(len(rows)) for rows in a.turns] for a in self._actors], axis=0)
        self._offsets = sum(a.offsets for a in self._actors) / np.maximum(counts, 1)[:, None]
        self._ordinary = _OrdinarySpeech.of(recordings)

    @property
    def emotion_offsets(self) -> torch.Tensor:
        """(labels, features): how far each label lies from neutral, in the mean over actors."""
        return torch.from_numpy(self._offsets[:, :-1]).float()

    def draw(self, rng: np.random.Generator, dialogues: int, turns: int) -> Batch[TurnInputs]:
        """The targets are one-hot, and all zeros where a turn is not scored."""
        return collate([self._dialogue(rng, turns) for _ in range(dialogues)])

    def _dialogue(self, rng: np.random.Generator, turns: int) -> Dialogue[TurnInputs]:
        party = rng.integers(rng.choice(_PARTIES, p=_PARTY_PROBABILITIES), size=turns)
        speakers = [self._speaker(rng, count) for count in np.bincount(party) if count]
        spoken_order = np.argsort(np.argsort(party, kind="stable"))
        features, cues, pause, targets = (
            torch.from_numpy(np.concatenate(part, dtype=np.float32)[spoken_order])
            for part in zip(*speakers, strict=True)
        )
        agent = 1 if rng.random() < _UNSCORED_AGENT else -1
        mask = torch.from_numpy(party != agent)[:, None].float()
        inputs = TurnInputs.voice_only(features * mask, cues * mask, pause[:, None], mask)
        return Dialogue(inputs, torch.from_numpy(party), targets * mask)

    def _speaker(self, rng: np.random.Generator, turns: int) -> _SpeakerTurns:
        recipe, actor = self._recipe, self._actors[rng.integers(len(self._actors))]
        continues = rng.random(turns) < _CONTINUATIONS
        continues[0] = False
        sentence = np.cumsum(~continues) - 1  # a sentence's turns share one label
        labels = self._label_sequence(rng, actor.labels, sentence[-1] + 1)[sentence]
        chosen = actor.draw_rows(rng, labels)
        baseline, cues = actor.baseline, actor.cues[chosen]
        offsets = actor.rows[chosen] - baseline
        if self._ordinary and rng.random() < recipe.transplants:
            baseline, offsets, cues = self._transplant(rng, self._ordinary, labels, offsets, cues)

        automatic_gain = rng.random() < _AUTOMATIC_GAIN
        offsets[:, -1] *= rng.uniform(0, 0.3) if automatic_gain else rng.uniform(0.6, 1.2)
        rows = baseline + offsets
        # A new language or microphone moves the baseline; mostly a little, sometimes far.
        rows += recipe.baseline_jitter * rng.exponential() * rng.normal(size=len(baseline))
        # And some people's everyday voice lies a little towards an emotion.
        rows[:, :-1] += recipe.manner * rng.normal(size=self._labels) @ self._offsets[:, :-1]
        cues[:, LEVEL] = rows[:, -1] + rng.normal(0, 1.5, turns)
        pause = np.where(
            continues, rng.uniform(0.26, 0.65, turns), rng.uniform(0.3, LONG_PAUSE_S, turns)
        )
        return _SpeakerTurns(rows[:, :-1], cues, pause, np.eye(self._labels)[labels])

    def _transplant(
        self,
        rng: np.random.Generator,
        ordinary: _OrdinarySpeech,
        labels: np.ndarray,
        offsets: np.ndarray,
        acted_cues: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Move an actor's turns onto ordinary speech. Give the new baseline, offsets and cues."""
        recipe, hosts = self._recipe, rng.integers(len(ordinary.deviations), size=len(labels))
        strength = rng.uniform(*recipe.strength)
        if len(set(labels.tolist())) == 1:
            # With no change to compare against, a faint emotion is just how someone talks.
            strength = max(strength, recipe.steady_strength)
        # Half the actor's own turn and half the usual offset: the host brings noise of its own.
        offsets = strength * (offsets + self._offsets[labels]) / 2
        # People differ in how they show an emotion: one's sadness is flat, another's tearful.
        styles = recipe.blend * rng.normal(size=(self._labels,) * 2) @ self._offsets
        styles[NEUTRAL] = 0
        # The ordinary speech is read aloud; conversation varies more from turn to turn.
        offsets += styles[labels] + rng.uniform(*recipe.liveliness) * ordinary.deviations[hosts]
        cues = ordinary.cues[hosts]
        cues[:, DURATION] = np.minimum(cues[:, DURATION], acted_cues[:, DURATION])
        return ordinary.baselines[rng.integers(len(ordinary.baselines))], offsets, cues

    def _label_sequence(
        self, rng: np.random.Generator, labels: list[int], count: int
    ) -> np.ndarray:
        """Calm or upset throughout, one lasting change, or many changes."""
        recipe, emotion, kind = self._recipe, rng.choice(labels[1:] or labels), rng.random()
        if kind < recipe.calm:
            return np.full(count, NEUTRAL)
        if kind < recipe.calm + recipe.steady:
            # The longer a call, the likelier that a voice which never changes is only a voice.
            if emotion == self.most_negative or rng.random() < _STEADY_TURNS / count:
                return np.full(count, emotion)
            return np.full(count, self.most_negative if self.most_negative in labels else NEUTRAL)
        if kind < recipe.calm + recipe.steady + recipe.one_change:
            before, after = (NEUTRAL, emotion) if rng.random() < 0.6 else (emotion, NEUTRAL)
            return np.where(np.arange(count) < rng.integers(count + 1), before, after)
        changes = rng.random(count) < rng.uniform(*recipe.change_chance)
        steps = changes * rng.integers(1, max(2, len(labels)), count)
        steps[0] = 0 if rng.random() < 0.25 else rng.integers(len(labels))
        return np.array(labels)[np.cumsum(steps) % len(labels)]


def shift_rate(batch: Batch[TurnInputs]) -> float:
    """The share of scored turns whose label differs from their speaker's last."""
    shifts = []
    labels, scored = batch.targets.argmax(2), batch.inputs.voice_mask[..., 0] > 0
    for row, parties, mask in zip(labels, batch.party, scored, strict=True):
        shifts += [row[mask & (parties == party)].diff() != 0 for party in parties.unique()]
    return float(torch.cat(shifts).float().mean())


def _with_level(recording: Recording) -> np.ndarray:
    return np.column_stack((recording.vectors, recording.cues[:, LEVEL]))
