"""One call: audio in, events out, with no I/O and no wall clock."""

import heapq
import itertools
import math
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from streamer.audio.frames import by_channel
from streamer.audio.listener import Heard, Listener, Lost, Onset, Quiet, Utterance
from streamer.bundle import Bundle
from streamer.dialogue.alerts import Alerts, Change
from streamer.dialogue.cell import DialogueState, Step
from streamer.dialogue.decoder import Decoder
from streamer.dialogue.rules import Rule
from streamer.dialogue.summary import Totals
from streamer.errors import InputError
from streamer.events import (
    Alert,
    Attended,
    CallEnd,
    CallStart,
    Error,
    Event,
    Gap,
    Partial,
    Party,
    SpeechStart,
    Summary,
    Turn,
)
from streamer.parties import Seating, Spoken

MAX_ID_LENGTH = 200
# The chance of speech that a turn needs. Losing a real turn is worse than scoring a stray sound,
# unless it is as brief as a bark or a knock.
_SPEECH_CHANCE, _BRIEF_SPEECH_CHANCE, _BRIEF_S = 0.2, 0.5, 0.4


def check_call_id(call: str) -> None:
    if not 0 < len(call) <= MAX_ID_LENGTH:
        raise InputError(f"a call id has 1 to {MAX_ID_LENGTH} characters, not {len(call)}")


def _most_attended(weights: list[float], earlier_turns: int) -> list[Attended]:
    numbered = zip(reversed(weights), range(earlier_turns, 0, -1), strict=False)
    return [Attended(turn, round(weight, 3)) for weight, turn in heapq.nlargest(3, numbered)]


class Call:
    """Made by `Tracker.open_call`. Use it from one thread at a time.

    A server may instead run `listener` on one thread and `describe` on another: they share nothing.
    """

    def __init__(
        self,
        bundle: Bundle,
        call: str,
        listener: Listener,
        seating: Seating,
        rules: Sequence[Rule],
    ) -> None:
        check_call_id(call)
        self.id = call
        self.listener = listener
        self.parties: list[Party] = []  # so far
        self.scored_channels = (
            [0] if seating.mixed else [p.channel for p in seating.parties if p.scored]
        )
        self._seating = seating
        self._bundle = bundle
        self._dialogue = DialogueState(bundle.cell)
        self._decoder = Decoder(bundle.description.decoder)
        self._totals = Totals()
        self._alerts = Alerts(rules)
        self._last_end: dict[str, float] = {}
        self._seq = itertools.count(1)
        self._started = self._ended = False
        for party in seating.parties:
            self._join(party)

    def push(self, samples: ArrayLike) -> list[Event]:
        """Take (frames, channels) samples, flat for one channel: int16, or floats in ±1."""
        array = by_channel(samples, self.listener.channels)
        events = self.start()
        for first in range(0, len(array), size := self.listener.block_size):
            events += self.describe(self.listener.push(array[first : first + size]))
        return events

    def skip(self, seconds: float) -> list[Event]:
        """Report lost audio. Open turns are finished, and later times stay right."""
        if not 0 < seconds < math.inf:
            raise InputError(f"cannot skip {seconds} seconds")
        return self.start() + self.describe(self.listener.skip(seconds))

    def end(self, error: str | None = None) -> list[Event]:
        """Finish the open turns and the call; `error` says why, if it ends too soon."""
        if self._ended:
            return []
        return self.start() + self.describe(self.listener.end()) + self.close(error)

    def summary(self) -> Summary:
        """The call so far, up to its latest turn."""
        return self._totals.summary()

    def start(self) -> list[Event]:
        """Give `call_start`, unless it has been given."""
        if self._ended:
            raise InputError(f"the call {self.id!r} has ended")
        if self._started:
            return []
        self._started = True
        model = self._bundle.description
        return [
            CallStart(
                **self._header(),
                rate=self.listener.rate,
                parties=self._seating.parties,
                mixed=self._seating.mixed,
                model=model.name,
                labels=model.labels,
            )
        ]

    def close(self, error: str | None = None) -> list[Event]:
        """Give the last events without touching the audio, which may be what failed."""
        self._ended = True
        events: list[Event] = [Error(**self._header(), message=error)] if error else []
        summary = self._totals.summary(self.listener.seconds)
        return [*events, CallEnd(**self._header(), summary=summary)]

    def describe(self, heard: Sequence[Heard]) -> list[Event]:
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
                    self._alerts.on_loss(seconds)
                    self._totals.lost_s += seconds
                    events.append(Gap(**self._header(), lost="audio", seconds=round(seconds, 3)))
                case Utterance():
                    for spoken in self._seating.attribute(item):
                        events += self._take_turn(spoken)
        return events

    def preview(self, utterance: Utterance) -> list[Event]:
        """Score an utterance that is still going on."""
        *_, spoken = self._seating.attribute(utterance)
        scored = spoken.party.scored and self._score(spoken)
        return [Partial(call=self.id, **scored[0])] if scored else []

    def _take_turn(self, spoken: Spoken) -> list[Event]:
        if not (scored := self._score(spoken)):
            return []
        spoken.accept()
        if spoken.party not in self.parties:
            self._join(spoken.party)
        fields, step = scored
        turn = Turn(**self._header(), **fields)
        self._dialogue.accept(turn.speaker, step)
        if turn.emotion:
            self._decoder.accept(turn.speaker, turn.emotion)
        self._last_end[turn.speaker] = turn.end
        overlaps = self._totals.add(turn)
        return [turn, *self._announce(self._alerts.on_turn(turn, overlaps))]

    def _join(self, party: Party) -> None:
        self.parties.append(party)
        self._totals.join(party)
        self._alerts.join(party)

    def _announce(self, changes: list[Change]) -> list[Event]:
        return [Alert(**self._header(), **change._asdict()) for change in changes]

    def _score(self, spoken: Spoken) -> tuple[dict[str, Any], Step] | None:
        """A turn's fields and the state after it, or None if it is not speech. Changes nothing."""
        party, utterance, encode, _ = spoken
        measure = self._bundle.meter.measure
        voice = measure(utterance.samples, utterance.rate, encode) if party.scored else None
        pause_s = utterance.start - self._last_end.get(party.speaker, -math.inf)
        step = self._dialogue.try_step(party.speaker, voice, pause_s)
        fields: dict[str, Any] = {
            "turn": self._totals.turns + 1,
            "channel": party.channel,
            "speaker": party.speaker,
            "role": party.role,
            "start": utterance.start,
            "end": utterance.end,
        }
        if not voice:
            return fields, step
        brief = utterance.end - utterance.start < _BRIEF_S
        if step.speech.item() < (_BRIEF_SPEECH_CHANCE if brief else _SPEECH_CHANCE):
            return None
        model = self._bundle.description
        chances = dict(zip(model.labels, step.probabilities[0].tolist(), strict=True))
        emotion = self._decoder.choose(party.speaker, chances)
        return fields | {
            "emotion": emotion,
            "confidence": round(chances[emotion], 4),
            "shift": self._decoder.shifts(party.speaker, emotion),
            "sentiment": round(sum(model.polarity[label] * p for label, p in chances.items()), 4),
            "probabilities": {label: round(chance, 4) for label, chance in chances.items()},
            "prosody": voice.prosody,
            "attended": _most_attended(step.attention[0].tolist(), self._totals.turns),
        }, step

    def _header(self) -> dict[str, Any]:
        return {"call": self.id, "seq": next(self._seq)}
