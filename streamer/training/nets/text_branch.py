"""The layers of a bundle's cell that take a turn's words to DialogueRNN, and on to logits.

Words arrive as tones: the text encoder's classes, which are finer than a bundle's labels.
"""

import torch
from torch import Tensor, nn

from streamer.training.nets.dialogue_rnn import RnnStep
from streamer.training.nets.layers import perceptron, zero_initialised

_SMOOTHING = 0.3  # the weight of each new turn in the moving average of tones


class TextBranch(nn.Module):
    def __init__(self, tones: int, labels: int, width: int) -> None:
        super().__init__()
        self.tone_label_logits = nn.Parameter(torch.zeros(tones, labels))  # of P(label | tone)
        self.persistence = nn.Parameter(torch.zeros(labels))  # how far each label lingers
        self.embedding = zero_initialised(nn.Linear(tones, width, bias=False))
        self.correction = zero_initialised(
            perceptron(2 * width + 2 * tones, width, labels, dropout=0.2)
        )

    def embed(self, tones: Tensor, mask: Tensor) -> Tensor:
        """The tones' probabilities as (batch, width)."""
        return mask * self.embedding(tones)

    def classify(self, tones: Tensor, recent_tones: Tensor, step: RnnStep) -> Tensor:
        """Logits from what the tones stand for, the speaker's recent ones, and the dialogue."""
        label_given_tone = self.tone_label_logits.softmax(1)
        return (
            (tones @ label_given_tone).log()
            + self.persistence * (recent_tones @ label_given_tone)
            + self.correction(torch.cat((step.emotion, step.party, recent_tones, tones), 1))
        )


def update_recent_tones(recent_tones: Tensor, tones: Tensor, mask: Tensor) -> Tensor:
    return recent_tones + mask * _SMOOTHING * (tones - recent_tones)
