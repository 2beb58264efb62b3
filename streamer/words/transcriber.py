"""One call's transcription: whose words are wanted, and what Whisper knows of each speaker."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamer.audio.vad_events import Utterance
from streamer.events import Party
from streamer.words.whisper import Context, Speech, Transcript, Whisper

_SPEAKERS_HELD = 4  # who spoke last; each one's earlier speech takes up to 12 MB
_STRANGER = Context()


class WordsPolicy(NamedTuple):
    """What a tracker's calls do about words."""

    whisper: Whisper
    published: bool  # turns carry their text
    watched_roles: Collection[str]  # those that a phrase rule names

    def wants(self, party: Party) -> bool:
        return party.scored or self.published or party.role in self.watched_roles


@dataclass(eq=False)
class WordsRequest:
    """A turn that waits for its words. If it is left with no `transcript`, it goes without."""

    speech: Speech
    scored: bool
    rising: bool  # its voice alone would count towards an alert
    transcript: Transcript | None = None


class Transcriber:
    def __init__(self) -> None:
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
