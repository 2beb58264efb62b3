"""Hindsight: rescore a finished call, with all of it known."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamer.bundle import Bundle
from streamer.dialogue.cell import TEXT_MASK, DialogueState, Inputs, Step, without_words
from streamer.dialogue.decoder import Decoder, search
from streamer.events import Revision
from streamer.inference import Floats, Session

_BEAM = 10
_WARM_UP_TURNS = 200  # turns: more tell nothing new of a voice


class PastTurn(NamedTuple):
    """What is kept of a turn: a few dozen numbers, and neither its sound nor its words."""

    turn: int
    speaker: str
    inputs: Inputs | None  # None where the cell gives no projected features
    probabilities: Floats | None  # the live ones; None if it was not scored


def revise(bundle: Bundle, turns: Sequence[PastTurn]) -> list[Revision]:
    model = bundle.description
    scored = [
        (turn, dict(zip(model.labels, probabilities.tolist(), strict=True)))
        for turn, probabilities in zip(turns, _rescore(bundle, turns) if turns else (), strict=True)
        if turn.probabilities is not None
    ]
    labels = search(
        [(turn.speaker, probabilities) for turn, probabilities in scored], model.decoder, _BEAM
    )
    decoder, revisions = Decoder(model.decoder), []
    for (turn, probabilities), label in zip(scored, labels, strict=True):
        shift = decoder.shifts(turn.speaker, label)
        revisions.append(
            Revision(turn=turn.turn, shift=shift, **model.prediction(probabilities, label))
        )
        decoder.accept(turn.speaker, label)
    return revisions


def _rescore(bundle: Bundle, turns: Sequence[PastTurn]) -> Floats:
    if turns[0].inputs is None:
        unscored = np.ones(len(bundle.description.labels), np.float32)
        return np.array([unscored if t.probabilities is None else t.probabilities for t in turns])
    if bundle.review:
        passes = [_run(bundle.cell, turns)]
        if bundle.backward:
            passes.append(_run(bundle.backward, turns[::-1])[::-1])
        logits = np.mean([_logits(steps) for steps in passes], axis=0)
        states = np.concatenate([[step.emotion[0] for step in steps] for steps in passes], axis=1)
        feed = {"outputs": logits[None], "emotions": states[None]}
        logits = bundle.review.run(None, feed)[0][0]
    elif any(TEXT_MASK in (turn.inputs or {}) for turn in turns):
        # Words make sense only in their order: a later complaint must not colour a greeting.
        logits = _warmed_up(bundle.cell, turns)
    else:
        # Each way, the cell first hears the call towards that end, and so knows every voice.
        forward, backward = (_warmed_up(bundle.cell, each) for each in (turns, turns[::-1]))
        logits = (forward + backward[::-1]) / 2
    probabilities = np.exp(logits - logits.max(axis=1, keepdims=True))
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def _warmed_up(cell: Session, turns: Sequence[PastTurn]) -> Floats:
    voices = [t._replace(inputs=without_words(t.inputs or {})) for t in turns[_WARM_UP_TURNS:0:-1]]
    return _logits(_run(cell, [*voices, *turns])[-len(turns) :])


def _run(cell: Session, turns: Sequence[PastTurn]) -> list[Step]:
    state, steps = DialogueState(cell), []
    for turn in turns:
        steps.append(state.try_step(turn.speaker, turn.inputs or {}))
        state.accept(turn.speaker, steps[-1])
    return steps


def _logits(steps: Sequence[Step]) -> Floats:
    return np.log(np.concatenate([step.probabilities for step in steps]) + 1e-20)
