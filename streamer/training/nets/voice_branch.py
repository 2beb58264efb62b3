"""The layers of a bundle's cell that take a turn's voice to DialogueRNN, and on to logits."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from streamer.features.voice import CLARITY, DURATION, LEVEL
from streamer.training.data.batches import TurnInputs
from streamer.training.nets.baseline_filter import FilterOutput
from streamer.training.nets.layers import perceptron, zero_initialised
from streamer.training.nets.party_state import VoiceStatistics

_MEAN_WINDOW = 12  # turns: from then on, the running mean forgets exponentially
_LEVEL_UNIT_DB = 8.0
_INPUT_LIMIT = 8.0


class Voice(NamedTuple):
    """A turn's voice, with its cues scaled for the networks. Each is (batch, size)."""

    features: Tensor
    with_level: Tensor  # the features and the level, which counts only against the speaker's own
    brevity: Tensor  # from 0.4, for 1.2 s or more, towards 5
    clarity: Tensor  # from -1 to 1, for 0 to 20 dB over the turn's quiet parts
    continuation: Tensor  # 1 after a pause of 0.2 s or less, and 0 from 0.7 s
    mask: Tensor

    @classmethod
    def of(cls, turn: TurnInputs) -> "Voice":
        level, seconds, clarity_db = (turn.cues[:, n : n + 1] for n in (LEVEL, DURATION, CLARITY))
        return cls(
            features=turn.voice_features,
            with_level=torch.cat((turn.voice_features, level / _LEVEL_UNIT_DB), 1),
            brevity=0.5 / (seconds.clamp(max=1.2) + 0.1),
            clarity=clarity_db.clamp(max=20) / 10 - 1,
            continuation=(1.4 - 2 * turn.pause).clamp(0, 1),
            mask=turn.voice_mask,
        )


class VoiceBranch(nn.Module):
    def __init__(self, features: int, labels: int, width: int) -> None:
        super().__init__()
        self.noise_model = zero_initialised(
            nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, features))
        )
        # The embedding's inputs, in the order of `embed`: by feature, by label, and single numbers.
        self.input_sizes = 2 * features + 2 * (features + 1), labels, labels, 4
        self.embedding = nn.Sequential(nn.Linear(sum(self.input_sizes), width), nn.GELU())
        self.correction = zero_initialised(perceptron(2 * width, width, labels, dropout=0.1))

    def log_noise_scale(self, voice: Voice) -> Tensor:
        """How little to trust each feature. As evidence, length and noise would name the corpus."""
        return self.noise_model(torch.cat((voice.brevity, voice.clarity), 1))

    def embed(self, voice: Voice, filtered: FilterOutput, earlier: VoiceStatistics) -> Tensor:
        """The voice, as it is and against the speaker's earlier turns, as (batch, width)."""
        has_spoken = earlier.turns.clamp(max=1)
        inputs = (
            voice.features,
            filtered.centred,
            (voice.with_level - earlier.mean) * earlier.turns / (earlier.turns + 1),
            (voice.with_level - earlier.last) * has_spoken,
            filtered.log_probabilities.exp(),
            earlier.last_probabilities,
            has_spoken,
            voice.continuation,
            voice.brevity,
            torch.ones_like(voice.mask),  # so that the mask itself is an input
        )
        return self.embedding(torch.cat(inputs, 1).clamp(-_INPUT_LIMIT, _INPUT_LIMIT) * voice.mask)

    def classify(self, filtered: FilterOutput, utterance: Tensor, emotion: Tensor) -> Tensor:
        """The filter's prediction, as logits, corrected by DialogueRNN's emotion state."""
        return filtered.log_probabilities + self.correction(torch.cat((emotion, utterance), 1))


def update_statistics(earlier: VoiceStatistics, voice: Voice, logits: Tensor) -> VoiceStatistics:
    turns = (earlier.turns + 1).clamp(max=_MEAN_WINDOW)
    mean = earlier.mean + (voice.with_level - earlier.mean) / turns
    return VoiceStatistics(turns, mean, voice.with_level, logits.softmax(1))
