"""A user's labelled calls as tensors, and the training dialogues that are drawn from them."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from streamer.dialogue.cell import LONG_PAUSE_S
from streamer.evaluation.composer import compose_call
from streamer.evaluation.labelled import LabelledTurn
from streamer.training.data.batches import CUES, UNLABELLED, Dialogue, TurnInputs, number_parties
from streamer.training.data.splits import rows_by_call
from streamer.training.data.turn_features import TurnFeatures
from streamer.training.nets.live_step import LiveStep

_BATCH = 32
_SPOKEN_TURNS, _COMPOSED_TURNS = 16, 8  # in a dialogue
# Dialogues are mostly composed anew, lest the order of a few calls be learnt by heart.
_MOST_AS_SPOKEN, _CALLS_FOR_THAT = 0.6, 200
_SAME_LABEL = 0.6
_BALANCE = 0.5  # a turn is drawn in inverse proportion to this power of its label's count
_TEXT_DROPOUT = 0.4


class CallData:
    """A row for each turn, call after call. `voices` and `cues` are (versions, turns, size)."""

    def __init__(
        self, calls: list[list[LabelledTurn]], features: list[TurnFeatures], step: LiveStep
    ) -> None:
        self.turns = [turn for call in calls for turn in call]
        self.calls = rows_by_call(calls)
        self.people = number_parties(turn.person for turn in self.turns)
        shape = max(1, *(len(each.voices) for each in features)), len(features)
        self.voices = torch.zeros(*shape, step.voice_projection.in_features)
        self.cues = torch.zeros(*shape, CUES)
        self.texts = torch.zeros(len(features), step.text_projection.in_features)
        for row, each in enumerate(features):
            for version, voice in enumerate(each.voices):
                self.voices[version, row] = torch.from_numpy(voice.vector)
                self.cues[version, row] = torch.from_numpy(voice.cues)
            if each.text is not None:
                self.texts[row] = torch.from_numpy(each.text)
        self.voice_mask = torch.tensor([[bool(each.voices)] for each in features]).float()
        has_text = torch.tensor([[each.text is not None] for each in features])
        scored = torch.tensor([[each.scored] for each in features])
        self.text_mask, self.context_mask = (
            (has_text & scored).float(),
            (has_text & ~scored).float(),
        )
        self.pause = torch.tensor([[pause] for call in calls for pause in _pauses(call)])

    def dialogue(
        self,
        rows: np.ndarray,
        projected: Tensor,
        targets: Tensor,
        version: int = 0,
        drop_text: bool = False,
    ) -> Dialogue[TurnInputs]:
        """These rows, with `projected` voices and unprojected text.

        Text is dropped only from the turns that have a voice.
        """
        voice_mask = self.voice_mask[rows]
        inputs = TurnInputs(
            voice_features=projected[version, rows],
            cues=self.cues[version, rows],
            pause=self.pause[rows],
            voice_mask=voice_mask,
            text_features=self.texts[rows],
            text_mask=self.text_mask[rows] * (1 - voice_mask if drop_text else 1),
            context_mask=self.context_mask[rows],
        )
        return Dialogue(inputs, number_parties(self.people[rows].tolist()), targets[rows])


class DialogueSampler:
    """Draws dialogues about labelled turns: stretches of real calls, or one person's recomposed."""

    def __init__(self, data: CallData, projected: Tensor, targets: Tensor, seed: int) -> None:
        self._data, self._projected, self._targets = data, projected, targets
        self._rng = random.Random(seed)
        self._as_spoken = _MOST_AS_SPOKEN * min(1, len(data.calls) / _CALLS_FOR_THAT)
        self._call_of = {row: call for call in data.calls for row in call.tolist()}
        self._labelled = torch.where(targets != UNLABELLED)[0].tolist()
        self._people: list[int] = data.people.tolist()
        labels = [str(label) for label in targets[self._labelled].tolist()]
        self._weights = {label: count**-_BALANCE for label, count in Counter(labels).items()}
        self._rows: dict[int, dict[str, list[int]]] = defaultdict(dict)  # by person, and by label
        for row, label in zip(self._labelled, labels, strict=True):
            self._rows[self._people[row]].setdefault(label, []).append(row)

    def batches(self) -> Iterator[list[Dialogue[TurnInputs]]]:
        while True:
            yield [self._dialogue(row) for row in self._rng.choices(self._labelled, k=_BATCH)]

    def _dialogue(self, row: int) -> Dialogue[TurnInputs]:
        rng = self._rng
        rows = self._stretch(row) if rng.random() < self._as_spoken else self._recomposed(row)
        version, drop_text = rng.randrange(len(self._projected)), rng.random() < _TEXT_DROPOUT
        return self._data.dialogue(rows, self._projected, self._targets, version, drop_text)

    def _stretch(self, row: int) -> np.ndarray:
        """Consecutive turns of a call, this one among them."""
        call = self._call_of[row]
        start = row - call[0] - self._rng.randrange(_SPOKEN_TURNS)
        return call[max(0, min(start, len(call) - _SPOKEN_TURNS)) :][:_SPOKEN_TURNS]

    def _recomposed(self, row: int) -> np.ndarray:
        """Some labelled turns of this one's speaker, none of them twice."""
        own = self._rows[self._people[row]]
        count = min(_COMPOSED_TURNS, sum(map(len, own.values())))
        return np.array([t.item for t in compose_call([own], count, self._rng, self._next_label)])

    def _next_label(self, last: str | None, unused: Mapping[str, int], rng: random.Random) -> str:
        """Mostly the last again. Otherwise labels keep part of their frequency in the data."""
        if last and unused[last] and rng.random() < _SAME_LABEL:
            return last
        weights = [count * self._weights[label] for label, count in unused.items()]
        return rng.choices([*unused], weights if any(weights) else None)[0]


def _pauses(call: Sequence[LabelledTurn]) -> Iterator[float]:
    """Seconds from the end of each turn's speaker's last one in the same recording."""
    last_end: dict[object, float] = {}
    for turn in call:
        key = turn.person, turn.audio
        yield float(np.clip((turn.start or 0) - last_end.get(key, -np.inf), 0, LONG_PAUSE_S))
        last_end[key] = turn.end or -np.inf
