"""What the cell should make of each sentence of a script: its own tone, seen through the mood."""

from collections.abc import Sequence

import numpy as np

from streamer.training.data.texts import TONES, Sentence

# The tone towards which each mood pulls a sentence, and how far: a complaint, and any other.
_PULLS = {
    "calm": ("problem", 0.8, 0.0),
    "pleased": ("pleased", 0.7, 0.3),
    "bothered": ("disappointed", 0.4, 0.03),
    "upset": ("angry", 0.8, 0.0),  # any other, by how heated the speaker has been
    "sad": ("disappointed", 0.7, 0.4),
    "worried": ("worried", 0.7, 0.4),
}
# The tones of a complaint, and how much heat each adds. Heat is from 0 to 1.
_HEAT = {"disappointed": 0.15, "frustrated": 0.35, "sarcastic": 0.5, "angry": 1.0}
_COOLING = 0.9  # from one of a speaker's sentences to the next
_SETBACK = 0.45  # towards "problem", for neutral words that follow a refusal, or that object


def tone_targets(sentences: Sequence[Sentence], lingering: tuple[float, float]) -> np.ndarray:
    """(sentences, tones) shares. An agent, who has no mood, is neutral.

    `lingering` is the share of anger in an upset speaker's routine words, from no heat to most.
    """
    targets, heat = np.tile(_only("neutral"), (len(sentences), 1)), 0.0
    for row, sentence in enumerate(sentences):
        if not sentence.mood:
            continue
        mood, (act, *_), (tone, *_) = sentence.mood, sentence.acts, sentence.tones
        if act == "escalation":  # a supervisor wants to know, however politely it is put
            tone, mood = "angry", "upset"
        target = _only(tone)
        if tone == "neutral":
            refused = row > 0 and sentences[row - 1].acts == ("refusal",)
            target += _SETBACK * (refused + (act == "objection")) * (_only("problem") - target)
        towards, for_complaint, pull = _PULLS[mood]
        if tone in _HEAT:
            pull = for_complaint
        elif mood == "upset":
            pull = float(np.interp(heat, (0, 1), lingering))
        targets[row] = target + pull * (_only(towards) - target)
        heat = min(1, _COOLING * heat + _HEAT.get(tone, 0))
    return targets


def _only(tone: str) -> np.ndarray:
    return np.eye(len(TONES))[TONES.index(tone)]
