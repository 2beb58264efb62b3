"""Synthetic training dialogues, made in the space of the projected voice features.

A speaker is an actor as recorded; or a transplant, which is an ordinary speaker's baseline with an
actor's emotions added, more or less faintly; or a caller, which is a stretch of a real conversation
with such emotions added, and mostly none. So every emotion occurs in every kind of recording.
Rows of features here end with the turn's level in dB.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from streamer.dialogue.cell import LONG_PAUSE_S
from streamer.features.voice import DURATION, LEVEL
from streamer.training.data.batches import NEUTRAL, Batch, Dialogue, TurnInputs, collate
from streamer.training.data.recordings import Recording
from streamer.training.recipe import CallerRecipe, DialogueRecipe

_PARTIES, _PARTY_PROBABILITIES = (1, 2, 3, 4, 5), (0.2, 0.6, 0.1, 0.05, 0.05)
_STEADY_TURNS = 4
# Shares of dialogues, of speakers and of turns.
_UNSCORED_AGENT = 0.2
_AUTOMATIC_GAIN = 0.3  # lines that hide how loudly someone speaks
_CONTINUATIONS = 0.12  # turns that go on after a pause too short for a change of emotion
_SNIPPETS = 0.08
_CONVERSATIONAL = 0.75  # of the voices that are laid over a script; the rest read aloud
_WANDER_MEMORY = 0.85  # from one turn to the next
_FULL_EMOTION_S = 1.0  # a shorter turn, such as "yeah", shows less of an emotion

_CalmTurns = tuple[np.ndarray, np.ndarray, np.ndarray]  # rows, cues and pauses


class SpeakerTurns(NamedTuple):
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
            if not (recording.acted or recording.spontaneous) and count > 1:
                baselines.append(rows[~recording.snippet].mean(axis=0))
                deviations.append((rows - baselines[-1]) * (count / (count - 1)) ** 0.5)
                cues.append(recording.cues)
        if not baselines:
            return None
        return cls(np.array(baselines), np.concatenate(deviations), np.concatenate(cues))


class DialogueSynthesiser:
    def __init__(
        self, recordings: Sequence[Recording], polarity: Mapping[str, float], recipe: DialogueRecipe
    ) -> None:
        self._recipe, self._labels = recipe, len(polarity)
        self.most_negative = int(np.argmin([*polarity.values()]))  # it must never fade from view
        self._actors = [
            _Actor(r, self._labels) for r in recordings if (r.label[~r.snippet] == NEUTRAL).any()
        ]
        counts = np.sum([[bool(len(rows)) for rows in a.turns] for a in self._actors], axis=0)
        self._offsets = sum(a.offsets for a in self._actors) / np.maximum(counts, 1)[:, None]
        self._ordinary = _OrdinarySpeech.of(recordings)
        self._sides = [recording for recording in recordings if recording.spontaneous]
        weights = np.sqrt([len(side.label) for side in self._sides])
        self._side_shares = weights / weights.sum()
        self._priors = np.array([recipe.priors.get(label, 1) for label in polarity])

    @property
    def emotion_offsets(self) -> torch.Tensor:
        """(labels, features): how far each label lies from neutral, in the mean over actors."""
        return torch.from_numpy(self._offsets[:, :-1]).float()

    @property
    def style_means(self) -> torch.Tensor | None:
        """(2, features): the mean voice of read speech and of conversation, if it has both."""
        if not (self._ordinary and self._sides):
            return None
        spontaneous = np.mean([side.vectors.mean(axis=0) for side in self._sides], axis=0)
        read = self._ordinary.baselines[:, :-1].mean(axis=0)
        return torch.from_numpy(np.stack((read, spontaneous))).float()

    @property
    def size(self) -> int:
        """Of a turn's features."""
        return self._offsets.shape[1] - 1

    def draw(
        self, rng: np.random.Generator, dialogues: int, turns: int, *, callers: bool = True
    ) -> Batch[TurnInputs]:
        """The targets are one-hot, and all zeros where a turn is not scored."""
        return collate([self._dialogue(rng, turns, callers) for _ in range(dialogues)])

    def voice_over(
        self,
        rng: np.random.Generator,
        labels: np.ndarray,
        strengths: np.ndarray,
        seconds: np.ndarray,
        manner: float,
    ) -> SpeakerTurns:
        """A voice that shows each turn's label so strongly, in turns of about these lengths."""
        actor, count = self._actors[rng.integers(len(self._actors))], len(labels)
        labels = np.where(np.isin(labels, actor.labels), labels, NEUTRAL)
        if self._sides and rng.random() < _CONVERSATIONAL:
            rows, cues, pause = self._stretch(rng, count)
        else:
            rows, cues, pause = self._read_aloud(rng, actor, count)
        # The shortest turn goes to the shortest sentence, and so on.
        order = np.argsort(cues[:, DURATION])[np.argsort(np.argsort(seconds))]
        calm = rows[order], cues[order], pause
        return self._with_emotions(rng, actor, calm, labels, strengths[:, None], manner)

    def _dialogue(
        self, rng: np.random.Generator, turns: int, callers: bool
    ) -> Dialogue[TurnInputs]:
        party = rng.integers(rng.choice(_PARTIES, p=_PARTY_PROBABILITIES), size=turns)
        speakers = [self._speaker(rng, count, callers) for count in np.bincount(party) if count]
        spoken_order = np.argsort(np.argsort(party, kind="stable"))
        features, cues, pause, targets = (
            torch.from_numpy(np.concatenate(part, dtype=np.float32)[spoken_order])
            for part in zip(*speakers, strict=True)
        )
        agent = 1 if rng.random() < _UNSCORED_AGENT else -1
        mask = torch.from_numpy(party != agent)[:, None].float()
        inputs = TurnInputs.voice_only(features * mask, cues * mask, pause[:, None], mask)
        return Dialogue(inputs, torch.from_numpy(party), targets * mask)

    def _speaker(self, rng: np.random.Generator, turns: int, callers: bool) -> SpeakerTurns:
        recipe, actor = self._recipe, self._actors[rng.integers(len(self._actors))]
        if callers and self._sides and rng.random() < recipe.callers.share:
            return self._caller(rng, actor, turns)
        continues = rng.random(turns) < _CONTINUATIONS
        continues[0] = False
        sentence = np.cumsum(~continues) - 1  # a sentence's turns share one label
        hosts = self._ordinary if rng.random() < recipe.transplants else None
        priors = self._priors if hosts else np.ones(self._labels)
        labels = self._label_sequence(rng, recipe, actor.labels, priors, sentence[-1] + 1)[sentence]
        chosen = actor.draw_rows(rng, labels)
        baseline, cues = actor.baseline, actor.cues[chosen]
        offsets = actor.rows[chosen] - baseline
        if hosts:
            baseline, offsets, cues = self._transplant(rng, hosts, labels, offsets, cues)

        offsets[:, -1] *= _level_scale(rng)
        rows = baseline + offsets
        rows += self._jitter(rng)
        # And some people's everyday voice lies a little towards an emotion.
        rows[:, :-1] += recipe.manner * rng.normal(size=self._labels) @ self._offsets[:, :-1]
        cues[:, LEVEL] = rows[:, -1] + rng.normal(0, 1.5, turns)
        pause = np.where(
            continues, rng.uniform(0.26, 0.65, turns), rng.uniform(0.3, LONG_PAUSE_S, turns)
        )
        return SpeakerTurns(rows[:, :-1], cues, pause, np.eye(self._labels)[labels])

    def _caller(self, rng: np.random.Generator, actor: _Actor, turns: int) -> SpeakerTurns:
        recipe, calm = self._recipe.callers, self._stretch(rng, turns)
        labels = self._label_sequence(rng, recipe, actor.labels, self._priors, turns)
        # With no calm turn yet to compare against, only plain shouting counts.
        strength = rng.uniform(*recipe.strength) if labels[0] == NEUTRAL else recipe.steady_strength
        return self._with_emotions(rng, actor, calm, labels, strength, recipe.manner)

    def _stretch(self, rng: np.random.Generator, turns: int) -> _CalmTurns:
        """Turns that really followed each other, with their own lengths and pauses."""
        side = self._sides[rng.choice(len(self._sides), p=self._side_shares)]
        chosen = (rng.integers(len(side.label)) + np.arange(turns)) % len(side.label)
        rows, cues, pause = _with_level(side), side.cues[chosen], side.pause[chosen]
        baseline = np.average(rows, 0, side.cues[:, DURATION])
        liveliness = rng.uniform(*self._recipe.callers.liveliness)
        return baseline + liveliness * (rows[chosen] - baseline), cues, pause

    def _read_aloud(self, rng: np.random.Generator, actor: _Actor, turns: int) -> _CalmTurns:
        """An ordinary speaker's turns; failing those, the actor's neutral ones."""
        pause = rng.uniform(0.3, LONG_PAUSE_S, turns)
        if not (ordinary := self._ordinary):
            chosen = actor.draw_rows(rng, np.full(turns, NEUTRAL))
            return actor.rows[chosen], actor.cues[chosen], pause
        chosen = rng.integers(len(ordinary.deviations), size=turns)
        baseline = ordinary.baselines[rng.integers(len(ordinary.baselines))]
        return baseline + ordinary.deviations[chosen], ordinary.cues[chosen], pause

    def _with_emotions(
        self,
        rng: np.random.Generator,
        actor: _Actor,
        calm: _CalmTurns,
        labels: np.ndarray,
        strength: float | np.ndarray,
        most_manner: float,
    ) -> SpeakerTurns:
        rows, cues, pause = calm
        acted = actor.rows[actor.draw_rows(rng, labels)] - actor.baseline
        offsets = (acted + self._offsets[labels]) / 2 + self._styles(rng)[labels]
        shown = (labels != NEUTRAL) * np.sqrt((cues[:, DURATION] / _FULL_EMOTION_S).clip(max=1))
        offsets[:, -1] *= _level_scale(rng)
        rows += strength * shown[:, None] * offsets

        # A lively or a low voice that stays so is that person's manner.
        direction = self._offsets[rng.choice(self._labels, p=self._priors / self._priors.sum())]
        manner = most_manner * rng.random() * direction
        rows += self._wander(rng, len(labels), self._recipe.callers.wander)
        rows += manner + self._jitter(rng)
        cues[:, LEVEL] = rows[:, -1]
        return SpeakerTurns(rows[:, :-1], cues, pause, np.eye(self._labels)[labels])

    def _jitter(self, rng: np.random.Generator) -> np.ndarray:
        """A new language or microphone moves the baseline; mostly a little, sometimes far."""
        scale = self._recipe.baseline_jitter * rng.exponential()
        return scale * rng.normal(size=self._offsets.shape[1])

    def _wander(self, rng: np.random.Generator, turns: int, most: float) -> np.ndarray:
        """A calm voice rises and falls over many turns, as the subject and the listener change.

        This is a first-order autoregressive process, towards and away from anger.
        """
        values, renewal = rng.normal(size=turns), (1 - _WANDER_MEMORY**2) ** 0.5
        for turn in range(1, turns):
            values[turn] = _WANDER_MEMORY * values[turn - 1] + renewal * values[turn]
        return np.outer(most * rng.random() * values, self._offsets[self.most_negative])

    def _styles(self, rng: np.random.Generator) -> np.ndarray:
        """People differ in how they show an emotion: one's sadness is flat, another's tearful."""
        styles = self._recipe.blend * rng.normal(size=(self._labels,) * 2) @ self._offsets
        styles[NEUTRAL] = 0
        return styles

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
        if labels[0] != NEUTRAL and (
            len(set(labels.tolist())) == 1 or rng.random() < recipe.plain_start
        ):
            # With no change to compare against, a faint emotion is just how someone talks.
            strength = max(strength, recipe.steady_strength)
        # Half the actor's own turn and half the usual offset: the host brings noise of its own.
        offsets = strength * (offsets + self._offsets[labels]) / 2
        styles = self._styles(rng)
        # The ordinary speech is read aloud; conversation varies more from turn to turn.
        offsets += styles[labels] + rng.uniform(*recipe.liveliness) * ordinary.deviations[hosts]
        cues = ordinary.cues[hosts]
        cues[:, DURATION] = np.minimum(cues[:, DURATION], acted_cues[:, DURATION])
        # The phone is handed over, or a mixed line takes two people for one: that is no emotion.
        handovers = rng.random(len(labels)) < rng.random() * (rng.random() < recipe.handovers)
        people = rng.integers(len(ordinary.baselines), size=len(labels) + 1)[handovers.cumsum()]
        baselines = ordinary.baselines[people]
        return baselines[0], offsets + baselines - baselines[0], cues

    def _label_sequence(
        self,
        rng: np.random.Generator,
        recipe: DialogueRecipe | CallerRecipe,
        labels: list[int],
        priors: np.ndarray,
        count: int,
    ) -> np.ndarray:
        """Calm or upset throughout, one lasting change, or many changes."""

        def draw(among: list[int]) -> int:
            return rng.choice(among, p=priors[among] / priors[among].sum())

        emotion, kind = draw(labels[1:] or labels), rng.random()
        if kind < recipe.calm:
            return np.full(count, NEUTRAL)
        if kind < recipe.calm + recipe.steady:
            # The longer a call, the likelier that a voice which never changes is only a voice.
            if emotion == self.most_negative or rng.random() < _STEADY_TURNS / count:
                return np.full(count, emotion)
            return np.full(count, self.most_negative if self.most_negative in labels else NEUTRAL)
        if kind < recipe.calm + recipe.steady + recipe.one_change:
            before, after = (
                (NEUTRAL, emotion)
                if rng.random() < (1 + recipe.calm_start) / 2
                else (emotion, NEUTRAL)
            )
            return np.where(np.arange(count) < rng.integers(min(count, 24)) + 1, before, after)
        sequence = [NEUTRAL if rng.random() < recipe.calm_start else draw(labels)]
        for changes in rng.random(count - 1) < rng.uniform(*recipe.change_chance):
            others = [label for label in labels if label != sequence[-1]]
            sequence.append(draw(others) if changes and others else sequence[-1])
        return np.array(sequence)


def shift_rate(batch: Batch[TurnInputs]) -> float:
    """The share of scored turns whose label differs from their speaker's last."""
    shifts = []
    labels, scored = batch.targets.argmax(2), batch.inputs.voice_mask[..., 0] > 0
    for row, parties, mask in zip(labels, batch.party, scored, strict=True):
        shifts += [row[mask & (parties == party)].diff() != 0 for party in parties.unique()]
    return float(torch.cat(shifts).float().mean())


def _level_scale(rng: np.random.Generator) -> float:
    """How much of a change in loudness a line lets through."""
    return rng.uniform(0, 0.3) if rng.random() < _AUTOMATIC_GAIN else rng.uniform(0.6, 1.2)


def _with_level(recording: Recording) -> np.ndarray:
    return np.column_stack((recording.vectors, recording.cues[:, LEVEL]))
