"""Everything that is measured on one utterance. It depends on nothing else in the call."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import soxr

from streamer.audio.frames import PHONE_RATE, WIDE_RATE
from streamer.events import Prosody
from streamer.features.prosody import ProsodyExtractor
from streamer.inference import Floats, Session

LEVEL, DURATION, CLARITY = range(3)  # positions in `Voice.cues`
STEP = 1280  # samples: the encoder takes whole steps of its slowest layer
_BLOCK = 320


@dataclass(frozen=True, slots=True)
class VoiceFeatures:
    vector: Floats  # the encoder's pooled layers, then openSMILE's summary if there is one
    cues: Floats  # level in dB, length in seconds, and dB from the quiet parts to the loud
    prosody: Prosody | None


class VoiceExtractor:
    def __init__(self, encoder: Session, *, prosody: bool) -> None:
        self._encoder = encoder
        self._prosody = ProsodyExtractor() if prosody else None

    def measure(
        self, samples: Floats, rate: int, encode: Callable[[], Floats] | None = None
    ) -> VoiceFeatures:
        """`encode` gives the encoder's output, where part of that work is already done."""
        seconds, wide = len(samples) / rate, widen(samples, rate)
        vector = encode() if encode else self._encoder.run(None, {"wave": wide[None]})[0][0]
        power = np.sort(np.square(wide).reshape(-1, _BLOCK).mean(axis=1)) + 1e-12
        level, quiet = 10 * np.log10((power.mean(), power[len(power) // 10]))
        cues = np.array((level, seconds, min(level - quiet, 50)), np.float32)
        if not self._prosody:
            return VoiceFeatures(vector, cues, None)
        summary, prosody = self._prosody.measure(_resample(samples, rate, PHONE_RATE))
        return VoiceFeatures(np.concatenate((vector, summary)), cues, prosody)


def widen(samples: Floats, rate: int) -> Floats:
    """The samples as the encoder takes them."""
    wide = _resample(samples, rate, WIDE_RATE)
    return np.pad(wide, (-len(wide) % STEP, 0), mode="reflect")


def _resample(samples: Floats, rate: int, target: int) -> Floats:
    samples = samples - samples.mean() if len(samples) else np.zeros(2, np.float32)
    return samples if rate == target else soxr.resample(samples, rate, target)
