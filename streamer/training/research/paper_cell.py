"""DialogueRNN as in the paper, on one vector of features a turn."""

from typing import NamedTuple

from torch import Tensor, nn

from streamer.training.nets.dialogue_model import DialogueCell
from streamer.training.nets.dialogue_rnn import DialogueRNN, RnnState, RnnStep
from streamer.training.nets.layers import perceptron
from streamer.training.recipe import Variant


class PaperInputs(NamedTuple):
    features: Tensor


class PaperCell(DialogueCell[PaperInputs]):
    """It adds to the paper only a skip connection, from the utterance to the output."""

    def __init__(
        self, features: int, width: int, outputs: int, variant: Variant, face_size: int = 0
    ) -> None:
        super().__init__()
        self.rnn, self.party_size = DialogueRNN(width, variant, face_size), width
        self.embedding = nn.Sequential(nn.Dropout(0.3), nn.Linear(features, width))
        self.classifier = perceptron(width, width, outputs, dropout=0.2)
        self.skip = nn.Linear(width, outputs)

    def forward(self, turn: PaperInputs, state: RnnState) -> tuple[Tensor, RnnStep]:
        utterance = self.embedding(turn.features)
        step = self.rnn(utterance, state)
        # In a variant that looks ahead, the emotion state is the look-ahead head's to read.
        weight = 0.0 if self.rnn.variant.looks_ahead else 1.0
        return self.skip(utterance) + weight * self.classifier(step.emotion), step
