"""DialogueRNN's recurrence (Majumder et al. 2019). Comments give the paper's equations."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from streamer.training.recipe import Variant


class RnnState(NamedTuple):
    """What a step needs of the dialogue so far."""

    party: Tensor  # (batch, size): the speaker's state from before this turn
    history: Tensor  # (batch, earlier turns, width): global states; at first, one of zeros
    emotion: Tensor  # (batch, width)


class RnnStep(NamedTuple):
    """What a step gives: its attention, and the states after the turn."""

    attention: Tensor  # (batch, earlier turns)
    party: Tensor
    global_state: Tensor
    emotion: Tensor


class DialogueRNN(nn.Module):
    """Three GRUs: for the dialogue as a whole, for the party who speaks, and for the emotion."""

    def __init__(self, width: int, variant: Variant, face_size: int = 0) -> None:
        super().__init__()
        self.width, self.variant = width, variant
        self.global_gru = nn.GRUCell(2 * width, width)
        self.attention = nn.Linear(width, width, bias=False)
        self.party_gru = nn.GRUCell(2 * width, width)
        self.emotion_gru = nn.GRUCell(width, width)
        self.listener_gru = nn.GRUCell(face_size + width, width) if variant.listener else None

    def forward(self, utterance: Tensor, state: RnnState) -> RnnStep:
        """Take one turn's (batch, width) embedding."""
        # The ablations multiply by zero, since the export keeps only the inputs that are used.
        party = state.party if self.variant.party_state else 0 * state.party
        global_state = self.global_gru(torch.cat((utterance, party), 1), state.history[:, -1])  # 1
        scores = state.history @ self.attention(utterance)[:, :, None]
        attention = scores[:, :, 0].softmax(1)  # 2, 3
        context = _context(attention, state.history)  # 4
        party = self.party_gru(torch.cat((utterance, context), 1), party)  # 5
        if self.variant.emotion_gru:
            emotion = self.emotion_gru(party, state.emotion)  # 8
        else:
            emotion = party + 0 * state.emotion
        if not self.variant.recurrent:
            party, emotion = 0 * party, 0 * emotion
        return RnnStep(attention, party, global_state, emotion)

    def update_listeners(
        self, parties: Tensor, attention: Tensor, history: Tensor, faces: Tensor | None = None
    ) -> Tensor:
        """The next states of (batch, parties, size) who are not speaking.

        A party's state begins with the GRU's; whatever a cell keeps after that stays as it is.
        """
        if self.listener_gru is None:
            return parties  # 6
        hidden, rest = parties[:, :, : self.width], parties[:, :, self.width :]
        inputs = _context(attention, history)[:, None].expand(-1, parties.shape[1], -1)
        if faces is not None:
            inputs = torch.cat((faces, inputs), 2)
        updated = self.listener_gru(inputs.flatten(0, 1), hidden.flatten(0, 1))  # 7
        return torch.cat((updated.view_as(hidden), rest), 2)


def _context(attention: Tensor, history: Tensor) -> Tensor:
    return (attention[:, :, None] * history).sum(1)
