"""The layers of a bundle's cell by which dialogue acts count, and words reinterpret a voice."""

import torch
from torch import Tensor, nn

from streamer.training.data.texts import ACTS, TONES
from streamer.training.nets.dialogue_rnn import RnnStep
from streamer.training.nets.layers import perceptron, zero_initialised
from streamer.training.nets.text_branch import Words


class JointBranch(nn.Module):
    """Untrained, it adds nothing. So weights that were stored without it keep their sense."""

    def __init__(self, labels: int, width: int) -> None:
        super().__init__()
        self.embedding = zero_initialised(nn.Linear(2 * len(ACTS), width, bias=False))
        self.input_sizes = 3 * width + len(TONES) + 2 * len(ACTS), labels
        self.correction = zero_initialised(
            perceptron(sum(self.input_sizes), 2 * width, 2 * labels, dropout=0.1)
        )

    def embed(self, words: Words) -> Tensor:
        """The acts as (batch, width)."""
        return self.embedding(words.acts)

    def correct(self, words: Words, voice: Tensor, utterance: Tensor, step: RnnStep) -> Tensor:
        """What to add to the voice's logits and the words': (batch, 2, labels).

        `voice` has the probabilities from the voice alone, or zeros where there is none.
        """
        inputs = step.emotion, step.party, utterance, words.mask * words.tones, words.acts, voice
        return self.correction(torch.cat(inputs, 1)).unflatten(1, (2, -1))
