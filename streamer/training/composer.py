"""Compose training dialogues from projected recordings. The order of their turns is invented.

A speaker is either an actor as recorded, or a transplant: an ordinary speaker's baseline with an
actor's emotions added, more or less faintly. So every emotion occurs in every kind of recording.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from streamer.dialogue.cell import LONG_PAUSE_S
from streamer.features.voice import DURATION, LEVEL
from streamer.training.network import Dialogues
from streamer.training.recipe import DialogueRecipe
from streamer.training.voices import NEUTRAL, Recording

_PARTIES, _PARTY_CHANCES = (1, 2, 3, 4, 5), (0.2, 0.6, 0.1, 0.05, 0.05)
_UNSCORED_AGENT = 0.2
_SAME_SENTENCE = 0.12  # turns that go on after a pause too short for a change of emotion
_STEADY_TURNS = 4
_SNIPPETS = 0.08
_LEVELLED_LINE = 0.3  # channels whose automatic gain hides how loudly someone speaks


class Side(NamedTuple):
    """One speaker's turns."""

    features: np.ndarray
    cues: np.ndarray
    pause: np.ndarray
    targets: np.ndarray


class _Actor:
    def __init__(self, recording: Recording, labels: int) -> None:
        self.recording = recording
        self.rows = _with_level(recording)
        whole = ~recording.snippet
        self.baseline = self.rows[whole & (recording.label == NEUTRAL)].mean(axis=0)
        self.whole = [np.flatnonzero(whole & (recording.label == n)) for n in range(labels)]
        self.short = [np.flatnonzero(~whole & (recording.label == n)) for n in range(labels)]
        self.emotions = [n for n in range(labels) if len(self.whole[n])]
        self.shifts = np.zeros((labels, self.rows.shape[1]))
        for label in self.emotions:
            self.shifts[label] = self.rows[self.whole[label]].mean(axis=0) - self.baseline


class Composer:
    def __init__(
        self, recordings: Sequence[Recording], polarity: Sequence[float], recipe: DialogueRecipe
    ) -> None:
        self._recipe = recipe
        self._labels = labels = len(polarity)
        self.worst = int(np.argmin(polarity))  # the emotion that must never fade from view
        self._actors = [
            _Actor(r, labels) for r in recordings if (r.label[~r.snippet] == NEUTRAL).any()
        ]
        having = np.sum([[bool(len(rows)) for rows in a.whole] for a in self._actors], axis=0)
        self._shifts = sum(actor.shifts for actor in self._actors) / np.maximum(having, 1)[:, None]
        # Ordinary speakers have few clips each, so they pool their turn-to-turn variation.
        baselines, variations, cues = [], [], []
        for recording in recordings:
            rows, count = _with_level(recording), (~recording.snippet).sum()
            if not recording.acted and count > 1:
                baselines.append(rows[~recording.snippet].mean(axis=0))
                variations.append((rows - baselines[-1]) * (count / (count - 1)) ** 0.5)
                cues.append(recording.cues)
        self._baselines = np.array(baselines)
        if baselines:
            self._variations, self._cues = np.concatenate(variations), np.concatenate(cues)

    @property
    def patterns(self) -> torch.Tensor:
        return torch.from_numpy(self._shifts[:, :-1]).float()

    def compose(self, rng: np.random.Generator, dialogues: int, turns: int) -> Dialogues:
        parts = zip(*(self._dialogue(rng, turns) for _ in range(dialogues)), strict=True)
        return Dialogues.of_voices(*(torch.from_numpy(np.stack(part)) for part in parts))

    def _dialogue(self, rng: np.random.Generator, turns: int) -> tuple[np.ndarray, ...]:
        parties = rng.choice(_PARTIES, p=_PARTY_CHANCES)
        party = rng.integers(parties, size=turns)
        sides = [self._side(rng, count) for count in np.bincount(party) if count]
        spoken_order = np.argsort(np.argsort(party, kind="stable"))
        features, cues, pause, targets = (
            np.concatenate(part, dtype=np.float32)[spoken_order]
            for part in zip(*sides, strict=True)
        )
        agent = 1 if rng.random() < _UNSCORED_AGENT else -1
        heard = (party != agent)[:, None].astype(np.float32)
        return features * heard, cues * heard, pause[:, None], heard, party, targets * heard

    def _side(self, rng: np.random.Generator, turns: int) -> Side:
        recipe, actor = self._recipe, self._actors[rng.integers(len(self._actors))]
        going_on = rng.random(turns) < _SAME_SENTENCE
        going_on[0] = False
        labels = self._story(rng, actor.emotions, np.cumsum(~going_on) - 1)
        chosen = _pick_turns(rng, actor, labels)
        cues = actor.recording.cues[chosen]
        shift = actor.rows[chosen] - actor.baseline
        baseline = actor.baseline
        if len(self._baselines) and rng.random() < recipe.transplants:
            ordinary = rng.integers(len(self._variations), size=turns)
            # Half of the actor's own turn and half of the usual pattern: the ordinary turn
            # brings noise of its own.
            strength = rng.uniform(*recipe.strength)
            if len(set(labels.tolist())) == 1:
                # With no change to compare against, a faint emotion is just how someone talks.
                strength = max(strength, recipe.steady_strength)
            shift = strength * (shift + self._shifts[labels]) / 2
            # People differ in how they show an emotion: one's sadness is flat, another's tearful.
            styles = recipe.blend * rng.normal(size=(self._labels,) * 2) @ self._shifts
            styles[NEUTRAL] = 0
            # The ordinary speech is read aloud; conversation varies more from turn to turn.
            shift += styles[labels] + rng.uniform(*recipe.liveliness) * self._variations[ordinary]
            baseline = self._baselines[rng.integers(len(self._baselines))]
            short = np.minimum(cues[:, DURATION], self._cues[ordinary, DURATION])
            cues = self._cues[ordinary]
            cues[:, DURATION] = short
        shift[:, -1] *= (
            rng.uniform(0, 0.3) if rng.random() < _LEVELLED_LINE else rng.uniform(0.6, 1.2)
        )
        rows = baseline + shift
        # A new language or microphone moves the baseline; mostly a little, sometimes far.
        rows += recipe.baseline_jitter * rng.exponential() * rng.normal(size=len(baseline))
        # And some people's everyday voice lies a little towards an emotion.
        rows[:, :-1] += recipe.manner * rng.normal(size=self._labels) @ self._shifts[:, :-1]
        cues[:, LEVEL] = rows[:, -1] + rng.normal(0, 1.5, turns)
        pause = np.where(
            going_on, rng.uniform(0.26, 0.65, turns), rng.uniform(0.3, LONG_PAUSE_S, turns)
        )
        return Side(rows[:, :-1], cues, pause, np.eye(self._labels)[labels])

    def _story(
        self, rng: np.random.Generator, emotions: list[int], sentence: np.ndarray
    ) -> np.ndarray:
        """Each turn's label: calm or upset throughout, one lasting change, or many changes."""
        count, recipe = sentence[-1] + 1, self._recipe
        stirred = rng.choice(emotions[1:] or emotions)
        kind = rng.random() - np.cumsum((recipe.calm, recipe.steady, recipe.one_change))
        if kind[0] < 0:
            story = np.full(count, NEUTRAL)
        elif kind[1] < 0:
            # The longer a call, the likelier that a voice which never changes is only a voice.
            lasts = stirred == self.worst or rng.random() < _STEADY_TURNS / count
            story = np.full(
                count, stirred if lasts else self.worst if self.worst in emotions else NEUTRAL
            )
        elif kind[2] < 0:
            before, after = (NEUTRAL, stirred) if rng.random() < 0.6 else (stirred, NEUTRAL)
            story = np.where(np.arange(count) < rng.integers(count + 1), before, after)
        else:
            changes = rng.random(count) < rng.uniform(*recipe.change_chance)
            steps = changes * rng.integers(1, max(2, len(emotions)), count)
            steps[0] = 0 if rng.random() < 0.25 else rng.integers(len(emotions))
            story = np.array(emotions)[np.cumsum(steps) % len(emotions)]
        return story[sentence]


def _with_level(recording: Recording) -> np.ndarray:
    return np.column_stack((recording.vectors, recording.cues[:, LEVEL]))


def _pick_turns(rng: np.random.Generator, actor: _Actor, labels: np.ndarray) -> np.ndarray:
    """Repeat a turn only once the actor's others are used up."""
    chosen = np.empty(len(labels), int)
    for label in set(labels.tolist()):
        places = np.flatnonzero(labels == label)
        chosen[places] = np.resize(rng.permutation(actor.whole[label]), len(places))
        brief = places[rng.random(len(places)) < _SNIPPETS][: len(actor.short[label])]
        if len(brief):
            chosen[brief] = rng.permutation(actor.short[label])[: len(brief)]
    return chosen
