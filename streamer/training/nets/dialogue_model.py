"""A cell unrolled over whole dialogues, and the DialogueRNN variants that look ahead.

Training runs these. The live path runs a cell's export instead, a step a turn.
"""

import copy
from functools import partial
from typing import Generic, NamedTuple

import torch
from torch import Tensor, nn

from streamer.dialogue.cell import HISTORY
from streamer.training.data.batches import Batch, Inputs, map_fields
from streamer.training.nets.dialogue_rnn import DialogueRNN, RnnState, RnnStep
from streamer.training.nets.layers import perceptron


class Unrolled(NamedTuple):
    """Each is (dialogues, turns, size)."""

    outputs: Tensor
    emotions: Tensor


class DialogueCell(nn.Module, Generic[Inputs]):
    """The base of a cell: one DialogueRNN step, between a turn's inputs and its outputs."""

    rnn: DialogueRNN
    party_size: int

    def forward(self, turn: Inputs, state: RnnState) -> tuple[Tensor, RnnStep]:
        raise NotImplementedError

    def unroll(self, batch: Batch[Inputs]) -> Unrolled:
        size, party_count = len(batch.party), int(batch.party.max()) + 1
        parties = torch.zeros(size, party_count, self.party_size)
        has_spoken = torch.zeros(size, party_count, 1, dtype=torch.bool)
        history, emotion = torch.zeros(size, 1, self.rnn.width), torch.zeros(size, self.rnn.width)
        outputs, emotions = [], []
        for turn, party in enumerate(batch.party.T):
            speaker = torch.arange(size), party
            inputs = map_fields(partial(torch.select, dim=1, index=turn), batch.inputs)
            output, step = self(inputs, RnnState(parties[speaker], history, emotion))

            faces = None if batch.faces is None else batch.faces[:, turn, :party_count]
            listeners = self.rnn.update_listeners(parties, step.attention, history, faces)
            # A live call does not know of a party before their first turn.
            parties = torch.where(has_spoken, listeners, parties).index_put(speaker, step.party)
            has_spoken = has_spoken.index_put(speaker, torch.tensor(True))
            earlier = history[:, 1 - HISTORY :] if turn else history[:, :0]
            history, emotion = torch.cat((earlier, step.global_state[:, None]), 1), step.emotion
            outputs.append(output)
            emotions.append(emotion)
        return Unrolled(torch.stack(outputs, 1), torch.stack(emotions, 1))


class LookAheadHead(nn.Module):
    """A classifier of a whole dialogue's emotion states, whose logits add to the cells' own."""

    def __init__(self, width: int, outputs: int, *, attention: bool) -> None:
        super().__init__()
        self.width = width
        self.attention = nn.Linear(width, width, bias=False) if attention else None
        self.classifier = perceptron(width, width, outputs, dropout=0.2)
        nn.init.zeros_(self.classifier.get_parameter("3.weight"))
        if self.attention:  # a turn starts by attending to itself
            nn.init.eye_(self.attention.weight)

    def forward(self, outputs: Tensor, emotions: Tensor, mask: Tensor | None = None) -> Tensor:
        """`mask` is (dialogues, turns), and false at padding."""
        if self.attention:
            scores = self.attention(emotions) @ emotions.transpose(1, 2)  # equation 13
            if mask is not None:
                scores = scores.masked_fill(~mask[:, None], -torch.inf)
            emotions = scores.softmax(2) @ emotions  # equation 14
        return outputs + self.classifier(emotions)


class DialogueModel(nn.Module, Generic[Inputs]):
    """A cell, and what its variant adds: a second cell that runs backwards, and a head on both."""

    def __init__(self, cell: DialogueCell[Inputs], outputs: int) -> None:
        super().__init__()
        variant = cell.rnn.variant
        self.cell = cell
        self.backward_cell = copy.deepcopy(cell) if variant.bidirectional else None
        self.look_ahead = None
        if variant.looks_ahead:
            width = cell.rnn.width * (2 if variant.bidirectional else 1)
            self.look_ahead = LookAheadHead(width, outputs, attention=variant.attention)

    def forward(self, batch: Batch[Inputs]) -> Tensor:
        """(dialogues, turns, outputs). Padding reaches no real turn."""
        outputs, emotions = self.cell.unroll(batch)
        if self.backward_cell:
            backward = self.backward_cell.unroll(batch.map(batch.reverse))
            outputs = (outputs + batch.reverse(backward.outputs)) / 2
            emotions = torch.cat((emotions, batch.reverse(backward.emotions)), 2)
        return self.look_ahead(outputs, emotions, batch.mask) if self.look_ahead else outputs
