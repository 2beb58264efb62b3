"""One call's transcription: what Whisper knows of each speaker."""

from collections.abc import Sequence

import numpy as np

from streamer.audio.vad_events import Utterance
from streamer.words.whisper import Context, Speech, Transcript, Whisper

_SPEAKERS_HELD = 4  # who spoke last; each one's earlier speech takes up to 12 MB
_STRANGER = Context()


class Transcriber:
    def __init__(self, whisper: Whisper) -> None:
        self.whisper = whisper
        self._contexts: dict[str, Context] = {}  # the latest to speak is last

    def prepare(self, speaker: str, utterance: Utterance) -> Speech:
        """What Whisper is to be given. This changes nothing."""
        samples = np.concatenate((utterance.before, utterance.samples, utterance.after))
        return Speech(samples, utterance.rate, self._contexts.get(speaker, _STRANGER))

    def accept(self, speaker: str, transcript: Transcript) -> None:
        self._contexts.pop(speaker, None)
        self._contexts[speaker] = transcript.context
        self._forget([*self._contexts][:-_SPEAKERS_HELD])

    def forget_speech(self) -> None:
        """Drop all earlier audio and words. Each speaker's language is kept."""
        self._forget([*self._contexts])

    def _forget(self, speakers: Sequence[str]) -> None:
        for speaker in speakers:
            self._contexts[speaker] = Context(self._contexts[speaker].belief)
