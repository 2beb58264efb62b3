"""DialogueRNN's own text features: a convolutional network, trained on single utterances."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from streamer.training.optimisation import ParameterGroup, Schedule, optimise
from streamer.training.stages.supervised import masked_loss

_WIDTHS, _MAPS, _FEATURES = (3, 4, 5), 50, 100  # as in the paper
_EMBEDDING, _MAX_WORDS = 100, 60
_PADDING, _RARE = 0, 1
_EPOCHS, _BATCH = 4, 64


class TextCNN(nn.Module):
    def __init__(self, words: int, outputs: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, _EMBEDDING, _PADDING)
        self.embedding.weight.data *= 0.1
        self.filters = nn.ModuleList(
            nn.Conv1d(_EMBEDDING, _MAPS, w, padding=w - 1) for w in _WIDTHS
        )
        self.dense = nn.Sequential(nn.Dropout(0.5), nn.Linear(_MAPS * len(_WIDTHS), _FEATURES))
        self.classifier = nn.Sequential(nn.ReLU(), nn.Linear(_FEATURES, outputs))

    def forward(self, sentences: Sequence[Tensor]) -> Tensor:
        # Each is followed by padding, so that its neighbours in a batch change nothing.
        padded = nn.functional.pad(pad_sequence([*sentences], batch_first=True), (0, 1))
        words = self.embedding(padded).transpose(1, 2)
        return self.dense(torch.cat([each(words).amax(2).relu() for each in self.filters], 1))


def cnn_features(texts: Sequence[str], targets: Tensor, training: Tensor, outputs: int) -> Tensor:
    """For every text. Only the `training` rows give words to the vocabulary, or a loss."""
    torch.manual_seed(0)
    words = [re.findall(r"\w+|[^\w\s]", text.lower())[:_MAX_WORDS] for text in texts]
    counts = Counter(word for row in training for word in words[row])
    numbers = {w: n for n, w in enumerate((w for w, seen in counts.items() if seen > 1), _RARE + 1)}
    sentences = [
        torch.tensor([numbers.get(w, _RARE) for w in each], dtype=torch.long) for each in words
    ]
    network = TextCNN(len(numbers) + _RARE + 1, outputs)
    batches = (
        rows
        for _ in range(_EPOCHS)
        for rows in training[torch.randperm(len(training))].split(_BATCH)
    )

    def loss(_: int) -> Tensor:
        rows = next(batches)
        features = network([sentences[row] for row in rows])
        return masked_loss(network.classifier(features), targets[rows])

    group = ParameterGroup(network.parameters(), 2e-3, Schedule(decay=False))
    optimise(network, [group], loss, _EPOCHS * math.ceil(len(training) / _BATCH), title="Text CNN")
    with torch.no_grad():
        starts = range(0, len(sentences), _BATCH)
        return torch.cat([network(sentences[at : at + _BATCH]) for at in starts])
