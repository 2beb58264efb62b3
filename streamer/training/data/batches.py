"""Dialogues as tensors, and their padding into batches."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from streamer.training.data.texts import ACTS, TONES

CUES = 3  # the size of `VoiceFeatures.cues`
TEXT_FEATURES = len(TONES) + len(ACTS)
UNLABELLED = -1  # in place of a label's index
NEUTRAL = 0  # the first label is the one that ordinary speech has

Inputs = TypeVar("Inputs", bound=tuple[Tensor, ...])  # a cell's inputs, as a named tuple


class TurnInputs(NamedTuple):
    """What a bundle's cell takes of a turn. Each has a last axis of its own size."""

    voice_features: Tensor  # after the projection
    cues: Tensor  # level in dB, length in seconds, clarity in dB
    pause: Tensor  # seconds since the speaker's last turn
    voice_mask: Tensor  # 0 where the turn has no voice, or is not scored; else 1
    text_features: Tensor  # after the projection: a logit for each tone, and for each act
    text_mask: Tensor  # 0 where it has no words, or is not scored; else 1
    context_mask: Tensor  # 1 where it has words and is not scored; else 0

    @classmethod
    def voice_only(
        cls, features: Tensor, cues: Tensor, pause: Tensor, mask: Tensor
    ) -> "TurnInputs":
        no_words, absent = torch.zeros(*mask.shape[:-1], TEXT_FEATURES), torch.zeros_like(mask)
        return cls(features, cues, pause, mask, no_words, absent, absent)


class Dialogue(NamedTuple, Generic[Inputs]):
    """Each tensor has a row for each turn."""

    inputs: Inputs
    party: Tensor  # the speaker's number, from 0
    targets: Tensor  # labels' indices, labels' probabilities, or values; what the loss takes
    faces: Tensor | None = None  # (turns, parties, size)


class Batch(NamedTuple, Generic[Inputs]):
    """Dialogues padded with zeros to one length. Each tensor is (dialogues, turns, ...)."""

    inputs: Inputs
    party: Tensor
    targets: Tensor
    faces: Tensor | None
    mask: Tensor  # false at padding

    def map(self, function: Callable[[Tensor], Tensor]) -> "Batch[Inputs]":
        return Batch(
            map_fields(function, self.inputs),
            function(self.party),
            function(self.targets),
            None if self.faces is None else function(self.faces),
            function(self.mask),
        )

    def reverse(self, values: Tensor) -> Tensor:
        """Reverse each dialogue's turns in (dialogues, turns, ...), and leave its padding last."""
        size, turns = self.mask.shape
        places = (self.mask.sum(1, keepdim=True) - 1 - torch.arange(turns)) % turns
        return values[torch.arange(size)[:, None], places]


def collate(dialogues: Sequence[Dialogue[Inputs]]) -> Batch[Inputs]:
    faces = [dialogue.faces for dialogue in dialogues if dialogue.faces is not None]
    return Batch(
        map_fields(_pad, *(dialogue.inputs for dialogue in dialogues)),
        _pad(*(dialogue.party for dialogue in dialogues)),
        _pad(*(dialogue.targets for dialogue in dialogues)),
        _pad(*faces) if faces else None,
        _pad(*(torch.ones_like(dialogue.party, dtype=torch.bool) for dialogue in dialogues)),
    )


def concatenate(batches: Sequence[Batch[Inputs]]) -> Batch[Inputs]:
    """One batch of all their dialogues, padded to the longest. They have no faces."""

    def join(*tensors: Tensor) -> Tensor:
        return _pad(*(dialogue for tensor in tensors for dialogue in tensor))

    inputs, party, targets, _, mask = zip(*batches, strict=True)
    return Batch(map_fields(join, *inputs), join(*party), join(*targets), None, join(*mask))


def map_fields(function: Callable[..., Tensor], *tuples: Inputs) -> Inputs:
    """Apply a function to each field of one or more named tuples of one type."""
    named_tuple: Any = type(tuples[0])
    return named_tuple(*map(function, *tuples))


def number_parties(speakers: Iterable[Hashable]) -> Tensor:
    """Number each turn's speaker, in order of first speech."""
    numbers: dict[Hashable, int] = {}
    return torch.tensor([numbers.setdefault(speaker, len(numbers)) for speaker in speakers])


def _pad(*sequences: Tensor) -> Tensor:
    return pad_sequence([*sequences], batch_first=True)
