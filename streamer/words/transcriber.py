"""One call's transcription: Whisper, with what is known of each speaker's language."""

from collections import defaultdict

import numpy as np

from streamer.audio.vad_events import Utterance
from streamer.words.whisper import Whisper

# Log odds. One phrase says little about its language, so the speaker's earlier ones count too.
_ENGLISH_ABOVE, _MAX_PRIOR = -2.8, 2.5


class Transcriber:
    def __init__(self, whisper: Whisper) -> None:
        self._whisper = whisper
        self._english_prior: dict[str, float] = defaultdict(float)

    def transcribe(self, speaker: str, utterance: Utterance) -> str | None:
        """None if there are no words, or none in English."""
        prior = self._english_prior[speaker]
        samples = np.concatenate((utterance.before, utterance.samples, utterance.after))
        text, odds = self._whisper.transcribe(samples, utterance.rate, _ENGLISH_ABOVE - prior)
        if odds is not None:
            prior += (odds - _ENGLISH_ABOVE) * min(1, utterance.end - utterance.start) / 2
        self._english_prior[speaker] = min(max(prior, -_MAX_PRIOR), _MAX_PRIOR)
        return text or None
