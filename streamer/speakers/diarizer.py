"""Who is speaking, decided at once from one voiceprint and those before it.

A voiceprint is taken to be `line + speaker + mood + words`: what the microphone does to everyone,
who it is, how they sound for the time being, and noise. A Kalman filter estimates each speaker and
their recent moods, so that ten shouted turns are no more proof of a stranger than one. Several
readings of the earlier turns are kept, so that one wrong name does not spoil a voice for good.
"""

import math
from typing import NamedTuple

import numpy as np

from streamer.inference import Floats
from streamer.speakers.embeddings import EmbeddingSpace

MAX_SPEAKERS = 8
FOUNDING_S = 0.7  # a shorter turn says too little to be anyone new
_READINGS, _MOODS = 12, 14
# Against a speaker's present mood. Moods last, so two voices that keep alternating are two people.
_NEW_MOOD, _EARLIER_MOOD = 0.2, 0.1
_FADING = 0.98  # at each turn: which mood is forgotten first
_DRIFT = 2e-4  # variance a turn: a voice tires, and its owner moves about the room
_SAME_BREATH_S, _LONG_PAUSE_S, _GOING_ON = 0.3, 1.0, 4.0
_NOBODY = -1


class OnlineDiarizer(NamedTuple):
    """It never changes: `after` gives the next.

    Arrays have a row for each reading. Its nodes are the speakers' slots, then their moods.
    """

    space: EmbeddingSpace
    expected: int  # speakers who are sure to come
    named: frozenset[int]  # slots that have been given out
    odds: np.ndarray  # log
    voices: np.ndarray  # (readings, nodes, size), of size 1 before the first print
    doubts: np.ndarray  # (readings, nodes, nodes): the voices' covariance
    owners: np.ndarray  # (readings, nodes): each node's slot
    weights: np.ndarray  # (readings, nodes): how likely a mood is, among its owner's
    met: np.ndarray  # (readings, slots)
    last: np.ndarray  # the slot that spoke last

    @classmethod
    def empty(cls, space: EmbeddingSpace, speakers: int | None, expected: int) -> "OnlineDiarizer":
        slots = speakers or MAX_SPEAKERS
        nodes = slots + _MOODS
        return cls(
            space,
            expected,
            named=frozenset(),
            odds=np.zeros(1),
            voices=np.zeros((1, nodes, 1), np.float32),
            doubts=space.line + space.speaker * np.eye(nodes)[None],
            owners=np.arange(nodes)[None] % slots,
            weights=np.pad(np.full((1, slots), _NEW_MOOD), ((0, 0), (0, _MOODS))),
            met=np.zeros((1, slots), bool),
            last=np.full(1, _NOBODY),
        )

    def enrol(self, voiceprint: Floats, seconds: float) -> "OnlineDiarizer":
        """Put a known voice in the next slot. Only before the first turn."""
        slot = len(self.named)
        roster = self._update(voiceprint, seconds, np.zeros(1, int), np.full(1, slot))
        return roster._replace(last=self.last, named=self.named | {slot})

    def after(
        self, voiceprint: Floats, seconds: float, pause_s: float
    ) -> tuple[int, "OnlineDiarizer"]:
        """The speaker's slot, and the roster that follows their turn."""
        odds = self._weigh(voiceprint, seconds, pause_s)
        chances = np.bincount(self.owners.ravel(), np.exp(odds).ravel())
        choices = sorted(self.named) if self.named and seconds < FOUNDING_S else range(len(chances))
        chosen = max(choices, key=chances.__getitem__)
        best = np.argsort(-odds, axis=None, kind="stable")[:_READINGS]
        best = best[np.isfinite(odds.flat[best])]
        readings, nodes = np.divmod(best, odds.shape[1])
        # Whoever is new to a reading takes the name that was given out, so that names hold.
        new = ~self.met[readings, self.owners[readings, nodes]]
        nodes[new & ~self.met[readings, chosen]] = chosen
        roster = self._update(voiceprint, seconds, readings, nodes)
        return chosen, roster._replace(odds=odds.flat[best], named=self.named | {chosen})

    def chance_of_change(self, voiceprint: Floats, seconds: float) -> float:
        """That speech which follows the last turn with no pause is someone else's."""
        chances = np.exp(self._weigh(voiceprint, seconds, 0))
        return float(chances[self.owners != self.last[:, None]].sum())

    def _weigh(self, voiceprint: Floats, seconds: float, pause_s: float) -> np.ndarray:
        """(readings, nodes) log chances. A speaker's own node stands for a new mood of theirs."""
        space, slots = self.space, np.arange(self.met.shape[1])
        spread = self.doubts.diagonal(axis1=1, axis2=2) + space.noise(seconds)
        spread[:, slots] += space.mood
        distance = np.square(space.stretch(voiceprint, seconds) - self.voices).sum(axis=2)
        fit = -space.freedom / 2 * (distance / spread + np.log(spread))

        known = self.met.sum(axis=1, keepdims=True)
        company = np.maximum(known, self.expected)
        newcomer = np.maximum((company - known) / company, math.exp(space.newcomer) / company**2)
        first_free = ~self.met & (np.cumsum(~self.met, axis=1) == 1)
        speakers = self.met / company + first_free * newcomer
        totals = (self.weights[:, :, None] * (self.owners[:, :, None] == slots)).sum(axis=1)
        prior = self.weights * np.take_along_axis(speakers / totals, self.owners, axis=1)
        going_on = np.interp(pause_s, (_SAME_BREATH_S, _LONG_PAUSE_S), (_GOING_ON, 0))
        prior += going_on * (self.weights == 1)
        prior /= prior.sum(axis=1, keepdims=True)
        with np.errstate(divide="ignore"):
            odds = self.odds[:, None] + fit + np.log(prior)
        odds -= odds.max()
        return odds - np.log(np.exp(odds).sum())

    def _update(
        self, voiceprint: Floats, seconds: float, readings: np.ndarray, nodes: np.ndarray
    ) -> "OnlineDiarizer":
        rows, slots = np.arange(len(readings)), self.met.shape[1]
        voices, doubts, owners, weights, met = (
            array[readings]
            for array in (self.voices, self.doubts, self.owners, self.weights, self.met)
        )
        speakers, new = owners[rows, nodes], nodes < slots
        # A new mood starts as a copy of its speaker, in the place of the most faded one.
        moods = np.where(new, slots + weights[:, slots:].argmin(axis=1), nodes)
        voices[rows, moods], owners[rows, moods] = voices[rows, nodes], speakers
        doubts[rows, moods] = doubts[rows, nodes]
        doubts[rows, :, moods] = doubts[rows, :, nodes]
        doubts[rows, moods, moods] += new * self.space.mood
        doubts[rows, speakers, speakers] += _DRIFT
        ceiling = np.where(owners[:, slots:] == speakers[:, None], _EARLIER_MOOD, 1)
        weights[:, slots:] = np.minimum(weights[:, slots:] * _FADING, ceiling)
        weights[rows, moods] = 1
        met[rows, speakers] = True

        shared = doubts[rows, moods]
        gain = shared / (shared[rows, moods, None] + self.space.noise(seconds))
        surprise = self.space.stretch(voiceprint, seconds) - voices[rows, moods]
        return self._replace(
            voices=voices + gain.astype(np.float32)[:, :, None] * surprise[:, None],
            doubts=doubts - gain[:, :, None] * shared[:, None],
            owners=owners,
            weights=weights,
            met=met,
            last=speakers,
        )
