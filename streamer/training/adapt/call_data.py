"""A user's labelled calls as tensors, and the training dialogues that are drawn from them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from streamer.dialogue.cell import LONG_PAUSE_S
from streamer.evaluation.labelled import LabelledTurn
from streamer.training.data.batches import CUES, Dialogue, TurnInputs, number_parties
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
        self.text_mask = torch.tensor([[each.text is not None] for each in features]).float()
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
        )
        return Dialogue(inputs, number_parties(self.people[rows].tolist()), targets[rows])


def draw_batches(
    data: CallData, projected: Tensor, targets: Tensor, seed: int
) -> Iterator[list[Dialogue[TurnInputs]]]:
    rng = np.random.default_rng(seed)
    labelled, labels = np.flatnonzero(targets >= 0), targets.numpy()
    call_of = {row: rows for rows in data.calls for row in rows}
    as_spoken = _MOST_AS_SPOKEN * min(1, len(data.calls) / _CALLS_FOR_THAT)
    chances = np.bincount(labels[labelled])[labels].clip(min=1) ** -_BALANCE
    own_rows = defaultdict(list)
    for row in labelled:
        own_rows[int(data.people[row])].append(row)

    def rows_around(row: int) -> np.ndarray:
        if rng.random() < as_spoken:
            call = call_of[row]
            start = np.clip(row - call[0] - rng.integers(16), 0, max(0, len(call) - 16))
            return call[start : start + 16]
        own = np.array(own_rows[int(data.people[row])])
        rows: list[int] = []
        left = own[np.argsort(rng.exponential(size=len(own)) / chances[own])][:200].tolist()
        while left and len(rows) < 8:
            alike = rows and rng.random() < _SAME_LABEL
            rows.append(next((n for n in left if alike and labels[n] == labels[rows[-1]]), left[0]))
            left.remove(rows[-1])
        return np.array(rows)

    while True:
        yield [
            data.dialogue(
                rows_around(row),
                projected,
                targets,
                int(rng.integers(len(projected))),
                rng.random() <= _TEXT_DROPOUT,
            )
            for row in rng.choice(labelled, _BATCH)
        ]


def _pauses(call: Sequence[LabelledTurn]) -> Iterator[float]:
    """Seconds from the end of each turn's speaker's last one in the same recording."""
    last_end: dict[object, float] = {}
    for turn in call:
        key = turn.person, turn.audio
        yield float(np.clip((turn.start or 0) - last_end.get(key, -np.inf), 0, LONG_PAUSE_S))
        last_end[key] = turn.end or -np.inf
