"""The layers of a bundle's cell that take a turn's words to DialogueRNN, and on to logits.

Words arrive as the text encoder's classes: tones, which are finer than a bundle's labels, and acts.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from streamer.training.data.batches import TurnInputs
from streamer.training.data.texts import ACTS, TONES
from streamer.training.nets.dialogue_rnn import RnnStep
from streamer.training.nets.layers import perceptron, zero_initialised

_SMOOTHING = 0.3  # the weight of each new turn in the moving average of tones


class Words(NamedTuple):
    """A turn's words, as (batch, size) probabilities."""

    tones: Tensor  # of no meaning where `mask` is 0
    mask: Tensor
    acts: Tensor  # a scored party's, and then an unscored one's; zeros for the other, or for none

    @classmethod
    def of(cls, turn: TurnInputs) -> "Words":
        tones, acts = (x.softmax(1) for x in turn.text_features.split((len(TONES), len(ACTS)), 1))
        by_party = torch.cat((turn.text_mask * acts, turn.context_mask * acts), 1)
        return cls(tones, turn.text_mask, by_party)


class TextBranch(nn.Module):
    def __init__(self, labels: int, width: int) -> None:
        super().__init__()
        tones = len(TONES)
        self.tone_label_logits = nn.Parameter(torch.zeros(tones, labels))  # of P(label | tone)
        self.persistence = nn.Parameter(torch.zeros(labels))  # how far each label lingers
        self.embedding = zero_initialised(nn.Linear(tones, width, bias=False))
        self.correction = zero_initialised(
            perceptron(2 * width + 2 * tones, width, labels, dropout=0.2)
        )

    def embed(self, words: Words) -> Tensor:
        """The tones as (batch, width)."""
        return words.mask * self.embedding(words.tones)

    def classify(self, words: Words, recent_tones: Tensor, step: RnnStep) -> Tensor:
        """Logits from what the tones stand for, the speaker's recent ones, and the dialogue."""
        label_given_tone = self.tone_label_logits.softmax(1)
        return (
            (words.tones @ label_given_tone).log()
            + self.persistence * (recent_tones @ label_given_tone)
            + self.correction(torch.cat((step.emotion, step.party, recent_tones, words.tones), 1))
        )


def update_recent_tones(recent_tones: Tensor, words: Words) -> Tensor:
    return recent_tones + words.mask * _SMOOTHING * (words.tones - recent_tones)
