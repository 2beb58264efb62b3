"""Online diarization: who is speaking, decided at once from one embedding and those before it.

An embedding is modelled as `line + speaker + mood + noise`: what the microphone does to everyone,
who it is, how they sound for the time being, and the rest. A Kalman filter estimates each speaker
and their recent moods, so that ten shouted turns are no more proof of a stranger than one. A beam
of hypotheses about the earlier turns is kept, so that one wrong name does not spoil a voice.
"""

import math
from typing import NamedTuple

import numpy as np

from streamer.inference import Floats
from streamer.speakers.embeddings import EmbeddingSpace

MAX_SPEAKERS = 8
MIN_NEW_SPEAKER_S = 0.7  # a shorter turn says too little to be anyone new
_HYPOTHESES, _MOODS = 12, 14
# Against a speaker's present mood. Moods last, so two voices that keep alternating are two people.
_NEW_MOOD, _EARLIER_MOOD = 0.2, 0.1
_MOOD_DECAY = 0.98  # at each turn; it decides which mood is forgotten first
_DRIFT = 2e-4  # variance a turn: a voice tires, and its owner moves about the room
# After a short pause, the last speaker's mood gets this much more prior weight.
_SHORT_PAUSE_S, _LONG_PAUSE_S, _CONTINUATION = 0.3, 1.0, 4.0
_NOBODY = -1


class OnlineDiarizer(NamedTuple):
    """Immutable: `after` gives the next state.

    Arrays have a row for each hypothesis. Its nodes are the speakers' slots, then their moods.
    """

    space: EmbeddingSpace
    expected: int  # speakers who are sure to come
    named: frozenset[int]  # slots that have been given out
    log_probabilities: np.ndarray
    means: np.ndarray  # (hypotheses, nodes, size), of size 1 before the first embedding
    covariance: np.ndarray  # (hypotheses, nodes, nodes)
    owners: np.ndarray  # (hypotheses, nodes): each node's slot
    weights: np.ndarray  # (hypotheses, nodes): how likely a mood is, among its owner's
    seen: np.ndarray  # (hypotheses, slots)
    last: np.ndarray  # the slot that spoke last

    @classmethod
    def empty(cls, space: EmbeddingSpace, speakers: int | None, expected: int) -> "OnlineDiarizer":
        slots = speakers or MAX_SPEAKERS
        nodes = slots + _MOODS
        return cls(
            space,
            expected,
            named=frozenset(),
            log_probabilities=np.zeros(1),
            means=np.zeros((1, nodes, 1), np.float32),
            covariance=space.line + space.speaker * np.eye(nodes)[None],
            owners=np.arange(nodes)[None] % slots,
            weights=np.pad(np.full((1, slots), _NEW_MOOD), ((0, 0), (0, _MOODS))),
            seen=np.zeros((1, slots), bool),
            last=np.full(1, _NOBODY),
        )

    def enrol(self, embedding: Floats, seconds: float) -> "OnlineDiarizer":
        """Put a known voice in the next slot. Only before the first turn."""
        slot = len(self.named)
        updated = self._update(embedding, seconds, np.zeros(1, int), np.full(1, slot))
        return updated._replace(last=self.last, named=self.named | {slot})

    def after(
        self, embedding: Floats, seconds: float, pause_s: float
    ) -> tuple[int, "OnlineDiarizer"]:
        """The speaker's slot, and the state that follows their turn."""
        posterior = self._log_posterior(embedding, seconds, pause_s)
        by_slot = np.bincount(self.owners.ravel(), np.exp(posterior).ravel())
        too_short = self.named and seconds < MIN_NEW_SPEAKER_S
        choices = sorted(self.named) if too_short else range(len(by_slot))
        chosen = max(choices, key=by_slot.__getitem__)
        best = np.argsort(-posterior, axis=None, kind="stable")[:_HYPOTHESES]
        best = best[np.isfinite(posterior.flat[best])]
        hypotheses, nodes = np.divmod(best, posterior.shape[1])
        # Whoever is new to a hypothesis takes the name that was given out, so that names hold.
        new = ~self.seen[hypotheses, self.owners[hypotheses, nodes]]
        nodes[new & ~self.seen[hypotheses, chosen]] = chosen
        return chosen, self._update(embedding, seconds, hypotheses, nodes)._replace(
            log_probabilities=posterior.flat[best], named=self.named | {chosen}
        )

    def change_probability(self, embedding: Floats, seconds: float) -> float:
        """That speech which follows the last turn with no pause is someone else's."""
        posterior = np.exp(self._log_posterior(embedding, seconds, 0))
        return float(posterior[self.owners != self.last[:, None]].sum())

    def _log_posterior(self, embedding: Floats, seconds: float, pause_s: float) -> np.ndarray:
        """(hypotheses, nodes). A speaker's own node stands for a new mood of theirs."""
        space, slots = self.space, np.arange(self.seen.shape[1])
        variance = self.covariance.diagonal(axis1=1, axis2=2) + space.noise(seconds)
        variance[:, slots] += space.mood
        distance = np.square(space.rescale(embedding, seconds) - self.means).sum(axis=2)
        log_likelihood = -space.freedom / 2 * (distance / variance + np.log(variance))

        known = self.seen.sum(axis=1, keepdims=True)
        present = np.maximum(known, self.expected)
        newcomer = np.maximum((present - known) / present, math.exp(space.newcomer) / present**2)
        first_free = ~self.seen & (np.cumsum(~self.seen, axis=1) == 1)
        speakers = self.seen / present + first_free * newcomer
        totals = (self.weights[:, :, None] * (self.owners[:, :, None] == slots)).sum(axis=1)
        prior = self.weights * np.take_along_axis(speakers / totals, self.owners, axis=1)
        continuation = np.interp(pause_s, (_SHORT_PAUSE_S, _LONG_PAUSE_S), (_CONTINUATION, 0))
        prior += continuation * (self.weights == 1)
        prior /= prior.sum(axis=1, keepdims=True)
        with np.errstate(divide="ignore"):
            joint = self.log_probabilities[:, None] + log_likelihood + np.log(prior)
        joint -= joint.max()
        return joint - np.log(np.exp(joint).sum())

    def _update(
        self, embedding: Floats, seconds: float, hypotheses: np.ndarray, nodes: np.ndarray
    ) -> "OnlineDiarizer":
        """The Kalman update of each hypothesis, given the node that it explains the turn by."""
        rows, slots = np.arange(len(hypotheses)), self.seen.shape[1]
        means, covariance, owners, weights, seen = (
            array[hypotheses]
            for array in (self.means, self.covariance, self.owners, self.weights, self.seen)
        )
        speakers, new = owners[rows, nodes], nodes < slots
        # A new mood starts as a copy of its speaker, in the place of the most faded one.
        moods = np.where(new, slots + weights[:, slots:].argmin(axis=1), nodes)
        means[rows, moods], owners[rows, moods] = means[rows, nodes], speakers
        covariance[rows, moods] = covariance[rows, nodes]
        covariance[rows, :, moods] = covariance[rows, :, nodes]
        covariance[rows, moods, moods] += new * self.space.mood
        covariance[rows, speakers, speakers] += _DRIFT
        ceiling = np.where(owners[:, slots:] == speakers[:, None], _EARLIER_MOOD, 1)
        weights[:, slots:] = np.minimum(weights[:, slots:] * _MOOD_DECAY, ceiling)
        weights[rows, moods] = 1
        seen[rows, speakers] = True

        cross = covariance[rows, moods]
        gain = cross / (cross[rows, moods, None] + self.space.noise(seconds))
        innovation = self.space.rescale(embedding, seconds) - means[rows, moods]
        return self._replace(
            means=means + gain.astype(np.float32)[:, :, None] * innovation[:, None],
            covariance=covariance - gain[:, :, None] * cross[:, None],
            owners=owners,
            weights=weights,
            seen=seen,
            last=speakers,
        )
