"""One call: audio in, events out."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from streamer.audio.endpointer import Endpointer, Lost, Onset, Quiet, Utterance, VadEvent
from streamer.audio.frames import by_channel
from streamer.errors import InputError
from streamer.events import Event, SpeechStart
from streamer.session.conversation import Conversation, Draft, Policy
from streamer.speakers.assignment import SpeakerAssignment, Spoken
from streamer.words.whisper import Whisper

# The chance of speech that a turn needs. Losing a real turn is worse than scoring a stray sound,
# unless it is as brief as a bark or a knock. A mixed line's keener detector lets in more of those.
_SPEECH_CHANCE = 0.2
_BRIEF, _BRIEF_IF_MIXED = (0.4, 0.5), (0.5, 0.96)  # seconds, chance
# Log odds. One phrase says little about its language, so the speaker's earlier ones count too.
_ENGLISH_ABOVE, _MOST_TRUST = -2.8, 2.5


class Call(Conversation):
    """Made by `Tracker.open_call`.

    A server may run `listener` on one thread and `describe` on another: they share nothing.
    """

    def __init__(
        self,
        policy: Policy,
        call: str,
        metadata: Mapping[str, str],
        listener: Endpointer,
        seating: SpeakerAssignment,
        whisper: Whisper | None,
    ) -> None:
        super().__init__(policy, call, metadata)
        self.listener, self.transcribes = listener, whisper is not None
        scored = [party.channel or 0 for party in seating.parties if party.scored]
        self.scored_channels = [0] if seating.mixed else scored
        self._seating, self._whisper = seating, whisper
        self._english: dict[str, float] = defaultdict(float)
        self._opening |= {"rate": listener.rate, "mixed": seating.mixed}
        for party in seating.parties:
            self._join(party)

    @property
    def seconds(self) -> float:
        return self.listener.seconds

    def push(self, samples: ArrayLike) -> list[Event]:
        """Take (frames, channels) samples, flat for one channel: int16, or floats in ±1."""
        array = by_channel(samples, self.listener.channels)
        events = self.start()
        for first in range(0, len(array), size := self.listener.block_size):
            events += self.describe(self.listener.push(array[first : first + size]))
        return self._release(events)

    def skip(self, seconds: float) -> list[Event]:
        """Report lost audio. Open turns are finished, and later times stay right."""
        if not 0 < seconds < math.inf:
            raise InputError(f"cannot skip {seconds} seconds")
        return self._release(self.start() + self.describe(self.listener.skip(seconds)))

    def end(self, error: str | None = None) -> list[Event]:
        """Finish the open turns and the call; `error` says why, if it ends too soon."""
        if self._ended:
            return []
        return self._release(self.start() + self.describe(self.listener.end()) + self.close(error))

    def describe(self, heard: Sequence[VadEvent], transcribe: bool = True) -> list[Event]:
        """Turn what the listener heard into events; it must come in the listener's order."""
        events: list[Event] = []
        for item in heard:
            match item:
                case Onset(channel, start):
                    speaker = None if self._seating.mixed else self.parties[channel].speaker
                    events.append(
                        SpeechStart(**self._header(), channel=channel, speaker=speaker, start=start)
                    )
                case Quiet(time):
                    events += self._announce(self._alerts.on_quiet(time))
                case Lost(seconds):
                    events.append(self._lose(seconds))
                case Utterance():
                    for spoken in self._seating.attribute(item):
                        events += self._take_spoken(spoken, transcribe)
        return events

    def preview(self, utterance: Utterance) -> list[Event]:
        """Score the voice of an utterance that is still going on."""
        *_, spoken = self._seating.attribute(utterance)
        draft = self._measure(spoken) if spoken.party.scored else None
        return [self._preview(draft)] if draft else []

    def _move_clock(self, seconds: float) -> None:
        self.listener.skip(seconds)

    def _take_spoken(self, spoken: Spoken, transcribe: bool) -> list[Event]:
        if not (draft := self._measure(spoken)):
            return []
        spoken.accept()
        if transcribe and (text := self._transcribe(spoken)):
            draft = self._draft(draft.party, draft.start, draft.end, draft.voice, text)
        return self._take(draft)

    def _measure(self, spoken: Spoken) -> Draft | None:
        """None if it is not speech."""
        party, utterance, encode, _ = spoken
        measure = self._policy.bundle.extractor.measure
        voice = measure(utterance.samples, utterance.rate, encode) if party.scored else None
        draft = self._draft(party, utterance.start, utterance.end, voice)
        brief_s, if_brief = _BRIEF_IF_MIXED if self._seating.mixed else _BRIEF
        needed = if_brief if draft.end - draft.start < brief_s else _SPEECH_CHANCE
        return None if voice and draft.step.speech.item() < needed else draft

    def _transcribe(self, spoken: Spoken) -> str:
        if not self._whisper:
            return ""
        utterance, trust = spoken.utterance, self._english[spoken.party.speaker]
        samples = np.concatenate((utterance.before, utterance.samples, utterance.after))
        text, odds = self._whisper.transcribe(samples, utterance.rate, _ENGLISH_ABOVE - trust)
        if odds is not None:
            trust += (odds - _ENGLISH_ABOVE) * min(1, utterance.end - utterance.start) / 2
        self._english[spoken.party.speaker] = min(max(trust, -_MOST_TRUST), _MOST_TRUST)
        return text
