"""Arousal: how worked up a voice is, against the same speaker's usual."""

import math
from typing import NamedTuple

from streamer.features.voice import DURATION, VoiceFeatures
from streamer.inference import Session

# Weights are in seconds of calm speech.
_PRIOR_WEIGHT = 0.5  # of a usual voice, before this one is known
_MEMORY = 60.0  # from here on, the baseline forgets exponentially
_FULL_TURN_S = 1.5  # a longer turn tells no more
_WEIGHT_IF_EMOTIONAL = 0.05  # so that a caller who stays angry does not soon become the usual


class _Baseline(NamedTuple):
    """Running means of the network's two scores."""

    voice: float = 0.0
    level: float = 0.0  # it has no usual value, since lines differ in gain
    weight: float = 0.0


class Arousal:
    """One call's baselines. Like the decoder, it can score a turn without accepting it."""

    def __init__(self, network: Session) -> None:
        self._network = network
        self._baselines: dict[str, _Baseline] = {}

    def score(self, speaker: str, voice: VoiceFeatures, calm: float, *, accept: bool) -> float:
        """From -1 to 1. `calm` is the probability that this turn shows no emotion."""
        feed = {"voice": voice.vector[None], "cues": voice.cues[None]}
        own, level = self._network.run(None, feed)[0][0].tolist()
        usual = self._baselines.get(speaker) or _Baseline(level=level)
        reliability = min(float(voice.cues[DURATION]), _FULL_TURN_S)
        if accept:
            weight = reliability * max(calm, _WEIGHT_IF_EMOTIONAL)
            total = min(usual.weight + weight, _MEMORY)
            self._baselines[speaker] = _Baseline(
                usual.voice + (own - usual.voice) * weight / (total + _PRIOR_WEIGHT),
                usual.level + (level - usual.level) * weight / total,
                total,
            )
        change = own - usual.voice + level - usual.level
        return round(math.tanh(change * math.sqrt(reliability / _FULL_TURN_S)), 3)
