"""What a bundle's cell remembers of one party, and its packing into one vector.

The live path and `unroll` hold only the vector, which is all zeros before a party's first turn.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from streamer.training.nets.baseline_filter import STRENGTHS, Mixture


class VoiceStatistics(NamedTuple):
    """Of the party's earlier turns with a voice. Features here end with the turn's level."""

    turns: Tensor  # (batch, 1): how many there were, up to the running mean's window
    mean: Tensor  # (batch, features + 1)
    last: Tensor  # (batch, features + 1)
    last_probabilities: Tensor  # (batch, labels): from the last one's voice alone


class PartyState(NamedTuple):
    hidden: Tensor  # (batch, width): DialogueRNN's party state
    recent_tones: Tensor  # (batch, tones): a moving average of their words' tones
    statistics: VoiceStatistics
    baseline: Mixture

    def pack(self) -> Tensor:
        baseline = torch.cat(self.baseline, 3).flatten(1)
        return torch.cat((self.hidden, self.recent_tones, *self.statistics, baseline), 1)


class PartyLayout(NamedTuple):
    """The sizes that say where each part of a `PartyState` lies in its vector."""

    width: int
    tones: int
    features: int
    labels: int

    @property
    def sizes(self) -> tuple[int, ...]:
        statistics = 1, self.features + 1, self.features + 1, self.labels
        baseline = len(STRENGTHS) * self.labels * (1 + 2 * self.features)
        return self.width, self.tones, *statistics, baseline

    def unpack(self, vector: Tensor) -> PartyState:
        hidden, recent_tones, *statistics, baseline = vector.split(self.sizes, 1)
        components = baseline.unflatten(1, (len(STRENGTHS), self.labels, -1))
        mixture = Mixture(*components.split((1, self.features, self.features), 3))
        return PartyState(hidden, recent_tones, VoiceStatistics(*statistics), mixture)
