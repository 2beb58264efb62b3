"""Who is in a call: a party on each channel, or several who share a mixed line."""

import string
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamer.audio.endpointer import Utterance
from streamer.errors import InputError
from streamer.events import Party
from streamer.inference import Floats
from streamer.speakers.diarizer import FOUNDING_S, MAX_SPEAKERS, OnlineDiarizer
from streamer.speakers.embeddings import SpeakerModel, Trace, unit

ROLES = ("customer", "agent")
_SIDE_S = 2.0  # how much speech on each side of a cut is compared
_SURELY_ALIKE = 0.6  # cosine; above it, a change is not even weighed
_CHANGE_CHANCE = 0.5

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


def make_party(channel: int | None, name: str, role: str | None, score_agents: bool) -> Party:
    return Party(channel, name, role, score_agents or role != "agent")


class KnownVoice(NamedTuple):
    name: str
    role: str | None
    voiceprint: Floats
    seconds: float


class Spoken(NamedTuple):
    """Speech of one party. `accept` records that it became a turn."""

    party: Party
    utterance: Utterance
    encode: Callable[[], Floats] | None = None
    accept: Callable[[], None] = lambda: None


class OwnChannels:
    mixed = False

    def __init__(self, channels: int, roles: Roles, score_agents: bool) -> None:
        if not any(roles):
            roles = [None] * channels
        if len(roles) != channels:
            raise InputError(f"{len(roles)} role(s) were given for {channels} channel(s)")
        self.parties = [
            make_party(channel, string.ascii_uppercase[channel], role, score_agents)
            for channel, role in enumerate(roles)
        ]

    def attribute(self, utterance: Utterance) -> Iterator[Spoken]:
        yield Spoken(self.parties[utterance.channel], utterance)


class MixedLine:
    """`parties` are those who are known from the start. Others join with their first turn."""

    mixed = True

    def __init__(
        self,
        model: SpeakerModel,
        speakers: int | None,
        roles: Roles,
        known: Sequence[KnownVoice],
        score_agents: bool,
    ) -> None:
        self._roles = deque(roles if any(roles) or len(roles) > 1 else ())
        for voice in known:
            if voice.role in self._roles and voice.role:
                self._roles.remove(voice.role)
        if speakers is None and len(roles) > 1 and not known:
            speakers = len(roles)  # or an agent who was taken for a third person would be scored
        if (least := max(len(known), len(roles))) > (most := speakers or MAX_SPEAKERS):
            raise InputError(f"{least} voices or roles were given for {most} speaker(s) at most")
        self._model, self._known, self._score_agents = model, known, score_agents
        space = model.spaces.counted if speakers else model.spaces.uncounted
        self._roster = OnlineDiarizer.empty(space, speakers, expected=speakers or len(known) + 1)
        for voice in known:
            self._roster = self._roster.enrol(voice.voiceprint, voice.seconds)
        names = [voice.name for voice in known]
        self._letters = deque(letter for letter in string.ascii_uppercase if letter not in names)
        self._seated: dict[int, Party] = {}
        self._last_end = -np.inf
        if known:
            listed = [(v.name, v.role) for v in known if v.role or not self._roles]
        else:
            padded = [*self._roles, *[None] * MAX_SPEAKERS][: speakers or 1]
            listed = list(zip(self._letters, padded, strict=False))
        self.parties = [make_party(0, name, role, score_agents) for name, role in listed]

    def attribute(self, utterance: Utterance) -> Iterator[Spoken]:
        """Yield each speaker's part. It changes nothing, but sees what was accepted meanwhile."""
        trace = self._model.trace(utterance.samples, utterance.rate)
        pause_s, seconds = utterance.start - self._last_end, utterance.end - utterance.start
        if share := self._find_change(trace, seconds, pause_s):
            nothing = utterance.samples[:0]
            at, sample = (
                round(utterance.end - share * seconds, 3),
                -round(share * seconds * utterance.rate),
            )
            yield from self.attribute(
                replace(utterance, end=at, samples=utterance.samples[:sample], after=nothing)
            )
            yield from self.attribute(
                replace(utterance, start=at, samples=utterance.samples[sample:], before=nothing)
            )
            return
        slot, roster = self._roster.after(unit(trace.steps.sum(axis=0)), seconds, pause_s)
        party = self._seated.get(slot) or self._newcomer(slot)

        def accept() -> None:
            self._roster, self._last_end = roster, utterance.end
            if slot not in self._seated:
                self._seat(slot, party)

        yield Spoken(party, utterance, trace.encode, accept)

    def _newcomer(self, slot: int) -> Party:
        name, role = self._known[slot][:2] if slot < len(self._known) else (self._letters[0], None)
        return make_party(0, name, role or next(iter(self._roles), None), self._score_agents)

    def _seat(self, slot: int, party: Party) -> None:
        self._seated[slot] = party
        enrolled = slot < len(self._known)
        if not enrolled:
            self._letters.popleft()
        if self._roles and not (enrolled and self._known[slot].role):
            self._roles.popleft()

    def _find_change(self, trace: Trace, seconds: float, pause_s: float) -> float | None:
        """The share of the utterance that follows a change of speaker, if there is one."""
        count = len(trace.steps)
        step_s = seconds / count
        least, reach = int(FOUNDING_S / step_s) + 1, round(_SIDE_S / step_s)
        if not len(cuts := np.arange(least, count - least + 1)):
            return None
        sums = np.pad(trace.steps.cumsum(axis=0), ((1, 0), (0, 0)))
        starts, ends = np.maximum(cuts - reach, 0), np.minimum(cuts + reach, count)
        before, after = unit(sums[cuts] - sums[starts]), unit(sums[ends] - sums[cuts])
        before_s, after_s = (cuts - starts) * step_s, (ends - cuts) * step_s
        likeness = (before * after).sum(axis=1)
        # Short sides differ more by chance.
        best = int(((1 - likeness) / (1 / before_s + 1 / after_s) ** 0.5).argmax())
        if likeness[best] > _SURELY_ALIKE:
            return None
        roster = self._roster.after(before[best], before_s[best], pause_s)[1]
        changed = roster.chance_of_change(after[best], after_s[best]) > _CHANGE_CHANCE
        return 1 - float(cuts[best]) / count if changed else None


SpeakerAssignment = OwnChannels | MixedLine
