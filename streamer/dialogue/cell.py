"""One call's DialogueRNN state, stepped a turn at a time by the exported cell."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from streamer.features.voice import Voice
from streamer.inference import Floats, Session

HISTORY = 64  # turns that attention reaches back, so that hour ten costs what minute one does
LONG_PAUSE_S = 9.0  # stands for any pause after which a turn is not the same sentence
_YES = np.ones((1, 1), np.float32)

Inputs = dict[str, Floats]  # by the cell's names; whatever is left out is masked


class Step(NamedTuple):
    """A turn's result, and the state that follows it. Not every cell gives the last two."""

    probabilities: Floats
    speech: Floats  # the chance that the sound is speech at all
    attention: Floats  # over the latest earlier turns, oldest first
    party: Floats
    scene: Floats  # the paper's global state
    emotion: Floats
    digest: Floats | None = None  # the few numbers that the cell took from voice and words
    listeners: Floats | None = None  # the next states of all who have spoken, and of one more


def make_inputs(voice: Voice | None, words: Floats | None, pause_s: float) -> Inputs:
    """With neither voice nor words, the turn is only context."""
    inputs = {"pause": np.array([[min(pause_s, LONG_PAUSE_S)]], np.float32)}
    if voice:
        inputs |= {"voice": voice.vector[None], "cues": voice.cues[None], "heard": _YES}
    if words is not None:
        inputs |= {"words": words[None], "read": _YES}
    return inputs


class DialogueState:
    def __init__(self, cell: Session) -> None:
        self._cell = cell
        sizes = {port.name: port.shape[-1] for port in cell.get_inputs()}
        self._blank = {name: np.zeros((1, size), np.float32) for name, size in sizes.items()}
        self._parties: dict[Hashable, Floats] = {}
        self._emotion = self._blank["emotion"]
        # Attending to one zero state gives the first turn its zero context.
        self._history = self._blank["history"][None]

    def try_step(self, party: Hashable, inputs: Inputs) -> Step:
        """Score a turn without changing anything."""
        feed = self._blank | inputs
        feed["party"] = self._parties.get(party, self._blank["party"])
        feed["history"], feed["emotion"] = self._history, self._emotion
        if "listeners" in feed:
            feed["listeners"] = np.stack([*self._parties.values(), self._blank["party"]], axis=1)
        return Step(*self._cell.run(None, feed))

    def accept(self, party: Hashable, step: Step) -> None:
        earlier = self._history[:, 1 - HISTORY :] if self._parties else self._history[:, :0]
        self._history = np.concatenate((earlier, step.scene[None]), axis=1)
        if step.listeners is not None:
            self._parties = dict(zip(self._parties, step.listeners.swapaxes(0, 1), strict=False))
        self._parties[party] = step.party
        self._emotion = step.emotion
