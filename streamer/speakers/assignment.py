"""Speaker assignment: whose utterance it is, by its channel or, on a mixed line, by its voice."""

import itertools
import string
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamer.audio.vad_events import Utterance
from streamer.events import Party
from streamer.inference import Floats
from streamer.speakers.diarizer import MIN_NEW_SPEAKER_S, OnlineDiarizer
from streamer.speakers.embeddings import SpeakerModel, unit
from streamer.speakers.enrolment import KnownVoice
from streamer.speakers.roles import RoleAssigner

_SIDE_S = 2.0  # how much speech on each side of a cut is compared
_SURELY_ALIKE = 0.6  # cosine similarity; above it, a change is not even weighed
_CHANGE_PROBABILITY = 0.5


class Segment(NamedTuple):
    """An utterance, or a part of one, by one party. `accept` records that it became a turn."""

    party: Party
    utterance: Utterance
    encode: Callable[[], Floats] | None = None  # the encoder's output, from work already done
    accept: Callable[[], None] = lambda: None


class ByChannel(NamedTuple):
    """Each channel is one party."""

    parties: list[Party]
    why_unscored: str = ""

    def assign(self, utterance: Utterance) -> Iterator[Segment]:
        yield Segment(self.parties[utterance.channel], utterance)


def speaker_names(taken: Sequence[str] = ()) -> Iterator[str]:
    """`A` to `Z`, then `AA` and so on."""
    for length in itertools.count(1):
        for letters in itertools.product(string.ascii_uppercase, repeat=length):
            if (name := "".join(letters)) not in taken:
                yield name


class ByVoice:
    """A mixed line. `parties` are known from the start; others join with their first turn."""

    def __init__(
        self,
        model: SpeakerModel,
        speakers: int | None,
        roles: RoleAssigner,
        known: Sequence[KnownVoice],
        taken: Sequence[str],
    ) -> None:
        """No new voice gets one of the names that are `taken`."""
        self._model, self._known, self.why_unscored = model, known, roles.why_unscored
        space = model.spaces.counted if speakers else model.spaces.uncounted
        self._diarizer = OnlineDiarizer.empty(space, speakers, expected=speakers or len(known) + 1)
        for voice in known:
            self._diarizer = self._diarizer.enrol(voice.embedding, voice.seconds)
        self._taken = [*taken, *(voice.name for voice in known)]
        self._last_end = -np.inf

        self._by_slot: dict[int, Party] = {}
        for slot, voice in sorted(enumerate(known), key=lambda pair: not pair[1].role):
            if voice.role or not roles.waiting:  # or else the order of speaking decides
                self._by_slot[slot], roles = roles.next_party(0, voice.name, voice.role)
        self._roles = roles
        self.parties = [self._by_slot[slot] for slot in sorted(self._by_slot)]
        for name in itertools.islice(speaker_names(self._taken), 0 if known else speakers or 1):
            party, roles = roles.next_party(0, name)
            self.parties.append(party)

    def assign(self, utterance: Utterance) -> Iterator[Segment]:
        """Yield each speaker's part. It changes nothing, but sees what was accepted meanwhile."""
        embedded = self._model.embed(utterance.samples, utterance.rate)
        pause_s, seconds = utterance.start - self._last_end, utterance.end - utterance.start
        if share := self._find_change(embedded.steps, seconds, pause_s):
            for part in _split(utterance, share * seconds):
                yield from self.assign(part)
            return
        slot, diarizer = self._diarizer.after(unit(embedded.steps.sum(axis=0)), seconds, pause_s)
        party, roles = self._party_in(slot)

        def accept() -> None:
            self._diarizer, self._last_end, self._roles = diarizer, utterance.end, roles
            if slot not in self._by_slot:
                self._by_slot[slot] = party
                self._taken.append(party.speaker)

        yield Segment(party, utterance, embedded.encode, accept)

    def _party_in(self, slot: int) -> tuple[Party, RoleAssigner]:
        if slot in self._by_slot:
            return self._by_slot[slot], self._roles
        enrolled = slot < len(self._known)
        name = self._known[slot].name if enrolled else next(speaker_names(self._taken))
        return self._roles.next_party(0, name)

    def _find_change(self, steps: Floats, seconds: float, pause_s: float) -> float | None:
        """The share of the utterance that follows a change of speaker, if there is one."""
        count = len(steps)
        step_s = seconds / count
        least, reach = int(MIN_NEW_SPEAKER_S / step_s) + 1, round(_SIDE_S / step_s)
        if not len(cuts := np.arange(least, count - least + 1)):
            return None
        sums = np.pad(steps.cumsum(axis=0), ((1, 0), (0, 0)))
        starts, ends = np.maximum(cuts - reach, 0), np.minimum(cuts + reach, count)
        before, after = unit(sums[cuts] - sums[starts]), unit(sums[ends] - sums[cuts])
        before_s, after_s = (cuts - starts) * step_s, (ends - cuts) * step_s
        similarity = (before * after).sum(axis=1)
        # Short sides differ more by chance.
        best = int(((1 - similarity) / (1 / before_s + 1 / after_s) ** 0.5).argmax())
        if similarity[best] > _SURELY_ALIKE:
            return None
        diarizer = self._diarizer.after(before[best], before_s[best], pause_s)[1]
        changed = diarizer.change_probability(after[best], after_s[best]) > _CHANGE_PROBABILITY
        return 1 - float(cuts[best]) / count if changed else None


def _split(utterance: Utterance, last_s: float) -> tuple[Utterance, Utterance]:
    """Cut it `last_s` before its end."""
    samples, at = utterance.samples, round(utterance.end - last_s, 3)
    cut, nothing = -round(last_s * utterance.rate), samples[:0]
    return (
        replace(utterance, end=at, samples=samples[:cut], after=nothing),
        replace(utterance, start=at, samples=samples[cut:], before=nothing),
    )


SpeakerAssignment = ByChannel | ByVoice
