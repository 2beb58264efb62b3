"""DialogueRNN (Majumder et al. 2019) with all its variants. Comments give the paper's equations.

Training unrolls a cell over whole dialogues; the live path runs its export, a step a turn.
"""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from streamer.dialogue.cell import HISTORY
from streamer.training.recipe import Variant


class DialogueCell(nn.Module):
    """The recurrence. A subclass's `forward` makes the utterance's vector, and reads the result.

    It takes a turn's inputs, then the speaker's state, the history and the emotion state. It gives
    the outputs, the attention, and the next party, global and emotion states.
    """

    def __init__(self, width: int, variant: Variant, visual: int = 0) -> None:
        super().__init__()
        self.width = self.party_size = width  # a subclass may keep more after the GRU's state
        self.variant, self.visual = variant, visual
        self.scene_gru = nn.GRUCell(2 * width, width)
        self.attention = nn.Linear(width, width, bias=False)
        self.party_gru = nn.GRUCell(2 * width, width)
        self.emotion_gru = nn.GRUCell(width, width)
        self.listener_gru = nn.GRUCell(visual + width, width) if variant.listener else None

    def advance(
        self, utterance: Tensor, speaker: Tensor, history: Tensor, emotion: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """`history` is (batch, earlier turns, width); a call begins with one turn of zeros."""
        if not self.variant.party_state:
            speaker = speaker * 0
        scene = self.scene_gru(torch.cat((utterance, speaker), 1), history[:, -1])  # 1
        weights = (history @ self.attention(utterance)[:, :, None]).softmax(1)  # 2, 3
        context = (weights * history).sum(1)  # 4
        speaker = self.party_gru(torch.cat((utterance, context), 1), speaker)  # 5
        emotion = self.emotion_gru(speaker, emotion)  # 8
        if not self.variant.emotion_gru:
            emotion = speaker + 0 * emotion  # the export keeps only inputs that are used
        return weights[:, :, 0], speaker, scene, emotion

    def listen(
        self, parties: Tensor, weights: Tensor, history: Tensor, faces: Tensor | None = None
    ) -> Tensor:
        """The next states of (batch, parties, state) who are not speaking."""
        if self.listener_gru is None:
            return parties  # 6
        cues = (weights[:, :, None] * history).sum(1, keepdim=True).expand(-1, parties.shape[1], -1)
        if faces is not None:
            cues = torch.cat((faces, cues), 2)
        states = self.listener_gru(
            cues.flatten(0, 1), parties[:, :, : self.width].flatten(0, 1)
        )  # 7
        return torch.cat((states.view_as(cues[:, :, : self.width]), parties[:, :, self.width :]), 2)

    def unroll(
        self, inputs: Sequence[Tensor], party: Tensor, faces: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """From (dialogues, turns, ...) to each turn's outputs and emotion state."""
        size = len(party)
        rows, parties = torch.arange(size), torch.zeros(size, int(party.max()) + 1, self.party_size)
        emotion, history = torch.zeros(size, self.width), torch.zeros(size, 1, self.width)
        met = torch.zeros(*parties.shape[:2], 1, dtype=torch.bool)
        outputs, emotions = [], []
        for turn, who in enumerate(party.T):
            output, weights, speaker, scene, emotion = self(
                *(part[:, turn] for part in inputs), parties[rows, who], history, emotion
            )
            seen = None if faces is None else faces[:, turn, : parties.shape[1]]
            # A live call does not know of a party before their first turn.
            parties = torch.where(met, self.listen(parties, weights, history, seen), parties)
            parties = parties.index_put((rows, who), speaker)
            met = met.index_put((rows, who), torch.tensor(True))
            earlier = history[:, 1 - HISTORY :] if turn else history[:, :0]
            history = torch.cat((earlier, scene[:, None]), 1)
            outputs.append(output)
            emotions.append(emotion)
        return torch.stack(outputs, 1), torch.stack(emotions, 1)


def perceptron(inputs: int, width: int, outputs: int, dropout: float) -> nn.Sequential:
    """Equations 9 and 10."""
    return nn.Sequential(
        nn.Linear(inputs, width), nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, outputs)
    )


class PaperCell(DialogueCell):
    """One vector of features a turn. It adds to the paper only a direct path to the output."""

    def __init__(
        self, features: int, width: int, outputs: int, variant: Variant, visual: int = 0
    ) -> None:
        super().__init__(width, variant, visual)
        self.utterance = nn.Sequential(nn.Dropout(0.3), nn.Linear(features, width))
        self.classify = perceptron(width, width, outputs, 0.2)
        self.direct = nn.Linear(width, outputs)

    def forward(self, features: Tensor, *states: Tensor) -> tuple[Tensor, ...]:
        utterance = self.utterance(features)
        weights, speaker, scene, emotion = self.advance(utterance, *states)
        # Where it looks ahead, the emotion state is the review's to read.
        outputs = self.direct(utterance) + self.classify(emotion) * float(
            not self.variant.looks_ahead
        )
        return outputs, weights, speaker, scene, emotion


class Review(nn.Module):
    """Reads the emotion states of a whole dialogue, and adds its answer to the cells' own."""

    def __init__(self, width: int, outputs: int, *, attention: bool) -> None:
        super().__init__()
        self.match = nn.Linear(width, width, bias=False) if attention else None
        self.classify = perceptron(width, width, outputs, 0.2)
        nn.init.zeros_(self.classify.get_parameter("3.weight"))
        if self.match:  # a turn starts by attending to itself
            nn.init.eye_(self.match.weight)

    def forward(self, outputs: Tensor, emotions: Tensor, present: Tensor | None = None) -> Tensor:
        if self.match:
            scores = self.match(emotions) @ emotions.transpose(1, 2)  # 13
            if present is not None:
                scores = scores.masked_fill(~present[:, None], -torch.inf)
            emotions = scores.softmax(2) @ emotions  # 14
        return outputs + self.classify(emotions)


class DialogueRNN(nn.Module):
    """A cell, and what its variant adds: a second that runs backwards, and the review."""

    def __init__(self, cell: DialogueCell, outputs: int) -> None:
        super().__init__()
        variant = cell.variant
        self.cell = cell
        self.backward = copy.deepcopy(cell) if variant.bidirectional else None
        width = cell.width * (1 + variant.bidirectional)
        self.review = (
            Review(width, outputs, attention=variant.attention) if variant.looks_ahead else None
        )

    def forward(
        self, inputs: Sequence[Tensor], party: Tensor, lengths: Tensor, faces: Tensor | None = None
    ) -> Tensor:
        """Turns past a dialogue's length are padding, and reach no real turn."""
        outputs, emotions = self.cell.unroll(inputs, party, faces)
        places = torch.arange(party.shape[1])
        if self.backward:
            mirror = (
                torch.arange(len(party))[:, None],
                (lengths[:, None] - 1 - places) % len(places),
            )
            others, states = self.backward.unroll(
                [part[mirror] for part in inputs],
                party[mirror],
                None if faces is None else faces[mirror],
            )
            outputs = (outputs + others[mirror]) / 2
            emotions = torch.cat((emotions, states[mirror]), 2)
        return self.review(outputs, emotions, places < lengths[:, None]) if self.review else outputs
