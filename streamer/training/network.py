"""The cell of a bundle: DialogueRNN over a turn's voice, its words, or both."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from streamer.features.voice import CLARITY, DURATION, LEVEL
from streamer.training.baseline import BaselineFilter
from streamer.training.dialogue_rnn import DialogueCell, perceptron
from streamer.training.recipe import Variant
from streamer.training.texts import TONES

_MEAN_REACH = 12  # turns: the running mean forgets at this pace
_TONE_PACE = 0.3  # at which the recent tones follow each new one
_LEVEL_UNIT_DB = 8.0
_AGREEMENT = 2.0  # how far words tip the choice among the emotions that the voice shows


class Dialogues(NamedTuple):
    """A batch. Each is (dialogues, turns, ...); `targets` is zero where there is no loss."""

    features: Tensor
    cues: Tensor
    pause: Tensor
    heard: Tensor
    tones: Tensor
    read: Tensor
    party: Tensor
    targets: Tensor

    @classmethod
    def of_voices(cls, *parts: Tensor) -> "Dialogues":
        """From all the parts but those for words."""
        features, cues, pause, heard, party, targets = parts
        tones = torch.zeros(*party.shape, len(TONES))
        return cls(features, cues, pause, heard, tones, 0 * heard, party, targets)

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return self[:-2]


class Cell(DialogueCell):
    wariness: Tensor

    def __init__(self, patterns: Tensor, width: int, variant: Variant) -> None:
        super().__init__(width, variant)
        labels, size = patterns.shape
        self.filter = BaselineFilter(patterns)
        self.doubt = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, size))
        # The party's GRU and their recent tones; how many turns were heard, their mean, the last
        # one and its scores.
        voice_parts = 1, size + 1, size + 1, labels, self.filter.state_size
        self._party_parts = width, len(TONES), *voice_parts
        self.party_size = sum(self._party_parts)
        self.utterance = nn.Sequential(nn.Linear(4 * size + 2 * labels + 6, width), nn.GELU())
        self.hidden = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Dropout(0.1))
        self.classify = nn.Linear(width, labels)
        self.calibrate = nn.Linear(labels, labels).requires_grad_(False)
        self.meanings = nn.Parameter(torch.zeros(len(TONES), labels))  # each tone's log shares
        self.mention = nn.Linear(len(TONES), width, bias=False)
        self.interpret = perceptron(2 * width + 2 * len(TONES), width, labels, 0.2)
        self.register_buffer("wariness", torch.tensor((1.0, 0.0)))
        self.persist = nn.Parameter(torch.zeros(labels))
        for layer in (
            self.classify,
            self.doubt[2],
            self.calibrate,
            self.mention,
            self.interpret[3],
        ):
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)
        nn.init.eye_(self.calibrate.weight)

    def forward(
        self,
        features: Tensor,
        cues: Tensor,
        pause: Tensor,
        heard: Tensor,
        tones: Tensor,
        read: Tensor,
        party: Tensor,
        history: Tensor,
        emotion: Tensor,
    ) -> tuple[Tensor, ...]:
        """Its outputs are log chances. `heard` and `read` are 0 where voice or words are masked."""
        if not self.variant.party_state:
            party = party * 0
        speaker, manner, count, mean, last, last_scores, beliefs = party.split(self._party_parts, 1)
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
        tones = tones.softmax(1)
        utterance = self.utterance(masked) + read * self.mention(tones)

        weights, speaker, scene, emotion = self.advance(utterance, speaker, history, emotion)
        logits = direct + self.classify(self.hidden(torch.cat((emotion, utterance), 1)))
        meanings = self.meanings.softmax(1)
        meaning = (tones @ meanings).log() + self.persist * (manner @ meanings)
        meaning = meaning + self.interpret(torch.cat((emotion, speaker, manner, tones), 1))
        manner = manner + read * _TONE_PACE * (tones - manner)
        # A transcript has errors and a voice its own say, so spoken words must be clear to count.
        sharpness, lean = self.wariness
        spoken = sharpness * meaning + functional.pad(lean[None], (0, len(self.persist) - 1))
        meaning = heard * spoken + (1 - heard) * meaning
        chances = _combine(self.calibrate(logits).softmax(1), heard, meaning.softmax(1), read)

        count = (count + 1).clamp(max=_MEAN_REACH)
        memory = torch.cat(
            (count, mean + (present - mean) / count, present, logits.softmax(1), beliefs), 1
        )
        memory = heard * memory + (1 - heard) * party[:, self.width + len(TONES) :]
        return (
            (chances + 1e-20).log(),
            weights,
            torch.cat((speaker, manner, memory), 1),
            scene,
            emotion,
        )

    def score(self, dialogues: Dialogues) -> Tensor:
        return self.unroll(dialogues.inputs, dialogues.party)[0]


def _combine(voice: Tensor, heard: Tensor, words: Tensor, read: Tensor) -> Tensor:
    """Words decide only as far as the voice is level, so they can never hide an angry one."""
    level, stirred = voice[:, :1], voice[:, 1:]
    tipped = stirred * (1 + _AGREEMENT * words[:, 1:]) + 1e-20
    both = level * words + (1 - level) * functional.pad(tipped / tipped.sum(1, True), (1, 0))
    return read * (heard * both + (1 - heard) * words) + (1 - read) * voice


class LiveStep(nn.Module):
    """What is exported: raw features in, `streamer.dialogue.cell.Step` out."""

    def __init__(self, project: nn.Linear, speech: nn.Linear, tone: nn.Linear, cell: Cell) -> None:
        super().__init__()
        self.project, self.speech, self.tone, self.cell = project, speech, tone, cell

    def forward(
        self,
        voice: Tensor,
        cues: Tensor,
        pause: Tensor,
        heard: Tensor,
        words: Tensor,
        read: Tensor,
        digest: Tensor,
        party: Tensor,
        history: Tensor,
        emotion: Tensor,
        listeners: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        """An earlier step's `digest` may stand in for its `voice` and `words`."""
        digest = digest + torch.cat((voice @ self.project.weight.T, words @ self.tone.weight.T), 1)
        features, tones = digest.split((self.project.out_features, len(TONES)), 1)
        features, tones = features + self.project.bias, tones + self.tone.bias
        outputs, weights, *states = self.cell(
            features, cues, pause, heard, tones, read, party, history, emotion
        )
        results = outputs.exp(), self.speech(voice).sigmoid(), weights, *states, digest
        if listeners is None:
            return results
        return *results, self.cell.listen(listeners, weights, history)

    def example(self) -> dict[str, Tensor]:
        cell = self.cell
        sizes = {"voice": self.project.in_features, "cues": 3, "pause": 1, "heard": 1}
        sizes |= {"words": self.tone.in_features, "read": 1}
        sizes |= {"digest": self.project.out_features + len(TONES), "party": cell.party_size}
        inputs = {name: torch.zeros(1, size) for name, size in sizes.items()}
        inputs |= {"history": torch.zeros(1, 2, cell.width), "emotion": torch.zeros(1, cell.width)}
        if cell.variant.listener:
            inputs["listeners"] = torch.zeros(1, 2, cell.party_size)
        return inputs
