"""One call: audio in, events out, with no I/O and no wall clock."""

import heapq
import itertools
import math
import string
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

MAX_ID_LENGTH = 200
ROLES = ("customer", "agent")
# The chance of speech that a turn needs. Losing a real turn is worse than scoring a stray sound,
# unless it is as brief as a bark or a knock.
_SPEECH_CHANCE, _BRIEF_SPEECH_CHANCE, _BRIEF_S = 0.2, 0.5, 0.4

Roles = Sequence[str | None]


def parse_roles(roles: str | Roles) -> list[str | None]:
    """Read `customer,agent`. Unknown names are refused: a misspelt agent would be scored."""
    names = [
        (role or "").strip().lower()
        for role in (roles.split(",") if isinstance(roles, str) else roles)
    ]
    for name in names:
        if name not in (*ROLES, "none", ""):
            raise InputError(f"the role {name[:40]!r} is not one of {', '.join(ROLES)} or none")
    return [name if name in ROLES else None for name in names]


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
        roles: Roles,
        score_agents: bool,
        rules: Sequence[Rule],
    ) -> None:
        check_call_id(call)
        if not any(roles):
            roles = [None] * listener.channels
        if len(roles) != listener.channels:
            raise InputError(f"{len(roles)} role(s) were given for {listener.channels} channel(s)")
        self.id = call
        self.listener = listener
        self.parties = [
            Party(channel, string.ascii_uppercase[channel], role, score_agents or role != "agent")
            for channel, role in enumerate(roles)
        ]
        self._bundle = bundle
        self._dialogue = DialogueState(bundle.cell)
        self._decoder = Decoder(bundle.description.decoder)
        self._totals = Totals(self.parties)
        self._alerts = Alerts(rules, self.parties)
        self._last_end = [-math.inf] * listener.channels
        self._seq = itertools.count(1)
        self._started = self._ended = False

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
                parties=self.parties,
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
                    speaker = self.parties[channel].speaker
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
                    events += self._take_turn(item)
        return events

    def preview(self, utterance: Utterance) -> list[Event]:
        """Score an utterance that is still going on."""
        scored = self._score(utterance)
        return [Partial(call=self.id, **scored[0])] if scored else []

    def _take_turn(self, utterance: Utterance) -> list[Event]:
        if not (scored := self._score(utterance)):
            return []
        fields, step = scored
        turn = Turn(**self._header(), **fields)
        self._dialogue.accept(turn.speaker, step)
        if turn.emotion:
            self._decoder.accept(turn.speaker, turn.emotion)
        self._last_end[turn.channel] = turn.end
        overlaps = self._totals.add(turn)
        return [turn, *self._announce(self._alerts.on_turn(turn, overlaps))]

    def _announce(self, changes: list[Change]) -> list[Event]:
        return [Alert(**self._header(), **change._asdict()) for change in changes]

    def _score(self, utterance: Utterance) -> tuple[dict[str, Any], Step] | None:
        """A turn's fields and the state after it, or None if it is not speech. Changes nothing."""
        party = self.parties[utterance.channel]
        voice = (
            self._bundle.meter.measure(utterance.samples, utterance.rate) if party.scored else None
        )
        pause_s = utterance.start - self._last_end[party.channel]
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
