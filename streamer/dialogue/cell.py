"""One call's DialogueRNN state, stepped a turn at a time by the exported cell."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from streamer.features.voice import VoiceFeatures
from streamer.inference import Floats, Session

HISTORY = 64  # turns that attention reaches back, so that hour ten costs what minute one does
LONG_PAUSE_S = 9.0  # stands for any pause after which a turn is not the same sentence
# Bundle format 1 fixes the names of the cell's ONNX inputs, these among them.
VOICE_MASK, TEXT_MASK, PROJECTED = "heard", "read", "digest"
CONTEXT_MASK = "context"  # marks an unscored party's words; a cell need not have this input
_PRESENT = np.ones((1, 1), np.float32)

Inputs = dict[str, Floats]  # by ONNX input name; whatever is left out is masked


class Step(NamedTuple):
    """The cell's outputs, in order: a turn's result and the next state. The last two may lack."""

    probabilities: Floats
    speech: Floats  # the probability that the sound is speech at all
    attention: Floats  # over the latest earlier turns, oldest first
    party: Floats
    global_state: Floats
    emotion: Floats
    projected: Floats | None = None  # the voice and text features after the cell's projections
    listeners: Floats | None = None  # the next states of all who have spoken, and of one more


def make_inputs(
    voice: VoiceFeatures | None, words: Floats | None, pause_s: float, *, scored: bool = True
) -> Inputs:
    """Of words that are not `scored`, the cell takes only the dialogue act, as context."""
    inputs = {"pause": np.array([[min(pause_s, LONG_PAUSE_S)]], np.float32)}
    if voice:
        inputs |= {"voice": voice.vector[None], "cues": voice.cues[None], VOICE_MASK: _PRESENT}
    if words is not None:
        inputs |= {"words": words[None], TEXT_MASK if scored else CONTEXT_MASK: _PRESENT}
    return inputs


def compact_inputs(inputs: Inputs, step: Step) -> Inputs | None:
    """Inputs that repeat `step` from its projected features; None if the cell gives none."""
    if step.projected is None:
        return None
    small = {name: values for name, values in inputs.items() if name not in ("voice", "words")}
    return small | {PROJECTED: step.projected}


def without_words(inputs: Inputs) -> Inputs:
    return {name: x for name, x in inputs.items() if name not in (TEXT_MASK, CONTEXT_MASK)}


class DialogueState:
    def __init__(self, cell: Session) -> None:
        self._cell = cell
        sizes = {port.name: port.shape[-1] for port in cell.get_inputs()}
        self._blank = {name: np.zeros((1, size), np.float32) for name, size in sizes.items()}
        self.takes_context = CONTEXT_MASK in sizes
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
        self._history = np.concatenate((earlier, step.global_state[None]), axis=1)
        if step.listeners is not None:
            self._parties = dict(zip(self._parties, step.listeners.swapaxes(0, 1), strict=False))
        self._parties[party] = step.party
        self._emotion = step.emotion
