"""Scores a conversation's turns: one DialogueRNN step each, then DED."""

import heapq
import math
from collections import deque
from typing import Any, NamedTuple

from streamer.bundle import Bundle
from streamer.dialogue.arousal import Arousal
from streamer.dialogue.cell import DialogueState, Inputs, Step, compact_inputs, make_inputs
from streamer.dialogue.decoder import Decoder
from streamer.events import Attended, Party
from streamer.features.voice import VoiceFeatures
from streamer.session.hindsight import PastTurn
from streamer.words.languages import is_foreign
from streamer.words.sentences import Sentences

Scores = dict[str, Any]  # fields of a `turn` or a `partial`


class TurnInput(NamedTuple):
    """A turn before it is scored. One that came as text has times here too."""

    party: Party
    start: float
    end: float
    voice: VoiceFeatures | None = None
    text: str | None = None
    language: str | None = None  # of speech, it may be known where there is no text
    spoken: bool = False  # it came with its own audio, on no channel


class Scorer:
    def __init__(self, bundle: Bundle, turns_kept: int | None) -> None:
        self.past: deque[PastTurn] = deque(maxlen=turns_kept)  # for hindsight
        self._bundle = bundle
        self._dialogue = DialogueState(bundle.cell)
        self._decoder = Decoder(bundle.description.decoder)
        self._arousal = Arousal(bundle.arousal) if bundle.arousal else None
        self._sentences = Sentences()
        self._last_end: dict[str, float] = {}

    def preview(self, turn: TurnInput, number: int) -> Scores:
        """Score a turn without changing anything."""
        return self._scores(turn, number, *self._try_step(turn), accept=False)

    def score(self, turn: TurnInput, number: int) -> Scores:
        """Score a turn, and move the dialogue's state past it."""
        speaker = turn.party.speaker
        if turn.party.channel is not None:
            turn = turn._replace(text=self._sentences.extend(speaker, turn.text, self._pause(turn)))
        inputs, step = self._try_step(turn)
        scores = self._scores(turn, number, inputs, step, accept=True)
        self._dialogue.accept(speaker, step)
        self._last_end[speaker] = turn.end
        probabilities = None
        if "emotion" in scores:
            self._decoder.accept(speaker, scores["emotion"])
            probabilities = step.probabilities[0]
        self.past.append(PastTurn(number, speaker, compact_inputs(inputs, step), probabilities))
        return scores

    def _try_step(self, turn: TurnInput) -> tuple[Inputs, Step]:
        party, encoder, words = turn.party, self._bundle.text_encoder, None
        wanted = party.scored or self._dialogue.takes_context
        if encoder and wanted and turn.text is not None and not is_foreign(turn.language):
            words = encoder.encode(turn.text)
        inputs = make_inputs(turn.voice, words, self._pause(turn), scored=party.scored)
        return inputs, self._dialogue.try_step(party.speaker, inputs)

    def _pause(self, turn: TurnInput) -> float:
        return turn.start - self._last_end.get(turn.party.speaker, -math.inf)

    def _scores(
        self, turn: TurnInput, number: int, inputs: Inputs, step: Step, *, accept: bool
    ) -> Scores:
        used = [name for name in ("voice", "words") if name in inputs]
        if not (used and turn.party.scored):
            return {}
        model, speaker = self._bundle.description, turn.party.speaker
        probabilities = dict(zip(model.labels, step.probabilities[0].tolist(), strict=True))
        emotion = self._decoder.choose(speaker, probabilities)
        arousal, calm = None, probabilities[model.labels[0]]
        if self._arousal and turn.voice:
            arousal = self._arousal.score(speaker, turn.voice, calm, accept=accept)
        return {
            "inputs": used,
            "arousal": arousal,
            **model.prediction(probabilities, emotion),
            "shift": self._decoder.shifts(speaker, emotion),
            "prosody": turn.voice and turn.voice.prosody,
            "attended": _most_attended(step.attention[0].tolist(), number - 1),
        }


def _most_attended(weights: list[float], earlier_turns: int) -> list[Attended]:
    numbered = zip(reversed(weights), range(earlier_turns, 0, -1), strict=False)
    return [Attended(turn, round(weight, 3)) for weight, turn in heapq.nlargest(3, numbered)]
