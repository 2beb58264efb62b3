"""DialogueRNN (Majumder et al. 2019), unidirectional, written once as a cell.

Training unrolls the cell over whole dialogues; the live path runs its export, a step a turn.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from streamer.dialogue.cell import HISTORY
from streamer.features.voice import CLARITY, DURATION, LEVEL
from streamer.training.baseline import BaselineFilter

_MEAN_REACH = 12  # turns: the running mean forgets at this pace
_LEVEL_UNIT_DB = 8.0


class Dialogues(NamedTuple):
    """A batch. Each is (dialogues, turns, ...); `targets` is zero where there is no loss."""

    features: Tensor
    cues: Tensor
    pause: Tensor
    heard: Tensor
    party: Tensor
    targets: Tensor


class Cell(nn.Module):
    def __init__(self, patterns: Tensor, width: int, *, party_state: bool = True) -> None:
        super().__init__()
        labels, size = patterns.shape
        self.width, self.party_state = width, party_state
        self.filter = BaselineFilter(patterns)
        self.doubt = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, size))
        # The party's GRU, how many turns were heard, their mean, the last one and its scores.
        self._party_parts = width, 1, size + 1, size + 1, labels, self.filter.state_size
        self.utterance = nn.Sequential(nn.Linear(4 * size + 2 * labels + 6, width), nn.GELU())
        self.scene_gru = nn.GRUCell(2 * width, width)
        self.attention = nn.Linear(width, width, bias=False)
        self.party_gru = nn.GRUCell(2 * width, width)
        self.emotion_gru = nn.GRUCell(width, width)
        self.hidden = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Dropout(0.1))
        self.classify = nn.Linear(width, labels)
        for layer in (self.classify, self.doubt[2]):
            nn.init.zeros_(layer.get_parameter("weight"))

    @property
    def party_size(self) -> int:
        return sum(self._party_parts)

    def forward(
        self,
        features: Tensor,
        cues: Tensor,
        pause: Tensor,
        heard: Tensor,
        party: Tensor,
        history: Tensor,
        emotion: Tensor,
    ) -> tuple[Tensor, ...]:
        """Give the logits, the attention, and the next party, global and emotion states.

        `history` is (batch, earlier turns, width); a call begins with one turn of zeros.
        Where `heard` is 0 the voice is masked, and the turn is only context.
        """
        if not self.party_state:
            party = party * 0
        speaker, count, mean, last, last_scores, beliefs = party.split(self._party_parts, 1)
        known = count.clamp(max=1)
        # Length and noise say only how far to trust a turn; as evidence they name the corpus.
        brevity = 0.5 / (cues[:, DURATION].clamp(max=1.2) + 0.1)
        quality = torch.stack((brevity, cues[:, CLARITY].clamp(max=20) / 10 - 1), 1)
        hurry = (1.4 - 2 * pause).clamp(0, 1)
        direct, relative, beliefs = self.filter(
            features, self.doubt(quality), hurry, known, beliefs
        )

        # The level counts only against this speaker's own, so gain changes nothing.
        present = torch.cat((features, cues[:, LEVEL, None] / _LEVEL_UNIT_DB), 1)
        contrast = torch.cat(((present - mean) * count / (count + 1), (present - last) * known), 1)
        scores = direct.exp()
        inputs = features, relative, contrast, scores, last_scores, known, hurry, brevity[:, None]
        masked = torch.cat((torch.cat(inputs, 1).clamp(-8, 8) * heard, heard), 1)
        utterance = self.utterance(masked)

        scene = self.scene_gru(torch.cat((utterance, speaker), 1), history[:, -1])  # eq. 1
        weights = (history @ self.attention(utterance)[:, :, None]).softmax(1)  # eq. 2, 3
        context = (weights * history).sum(1)  # eq. 4
        speaker = self.party_gru(torch.cat((utterance, context), 1), speaker)  # eq. 5
        emotion = self.emotion_gru(speaker, emotion)  # eq. 8
        logits = direct + self.classify(
            self.hidden(torch.cat((emotion, utterance), 1))
        )  # eq. 9, 10

        count = (count + 1).clamp(max=_MEAN_REACH)
        memory = torch.cat(
            (count, mean + (present - mean) / count, present, logits.softmax(1), beliefs), 1
        )
        memory = heard * memory + (1 - heard) * party[:, self.width :]
        return logits, weights[:, :, 0], torch.cat((speaker, memory), 1), scene, emotion

    def unroll(self, dialogues: Dialogues) -> Tensor:
        """(dialogues, turns, labels) logits. Listeners' states stay as they are (eq. 6)."""
        size, turns = dialogues.party.shape
        zeros, rows = dialogues.features.new_zeros, torch.arange(size)
        parties = zeros(size, int(dialogues.party.max()) + 1, self.party_size)
        emotion, history = zeros(size, self.width), zeros(size, 1, self.width)
        logits = []
        for turn in range(turns):
            features, cues, pause, heard, who = (part[:, turn] for part in dialogues[:-1])
            scores, _, party, scene, emotion = self(
                features, cues, pause, heard, parties[rows, who], history, emotion
            )
            parties = parties.index_put((rows, who), party)
            history = torch.cat(
                (history[:, 1 - HISTORY :] if turn else history[:, :0], scene[:, None]), 1
            )
            logits.append(scores)
        return torch.stack(logits, 1)


class LiveStep(nn.Module):
    """What is exported: raw features in, `streamer.dialogue.cell.Step` out."""

    def __init__(
        self, project: nn.Linear, speech: nn.Linear, cell: Cell, calibrate: nn.Linear
    ) -> None:
        super().__init__()
        self.project, self.speech, self.cell, self.calibrate = project, speech, cell, calibrate

    def forward(self, voice: Tensor, *rest: Tensor) -> tuple[Tensor, ...]:
        logits, *states = self.cell(self.project(voice), *rest)
        return self.calibrate(logits).softmax(1), self.speech(voice).sigmoid(), *states

    def example(self) -> dict[str, Tensor]:
        width = self.cell.width
        sizes = {"voice": self.project.in_features, "cues": 3, "pause": 1, "heard": 1}
        inputs = {name: torch.ones(1, size) for name, size in sizes.items()}
        return inputs | {
            "party": torch.zeros(1, self.cell.party_size),
            "history": torch.zeros(1, 2, width),
            "emotion": torch.zeros(1, width),
        }
