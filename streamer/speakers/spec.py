"""What is known of a call's parties before it starts, and the assignment that follows from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from streamer.errors import InputError
from streamer.events import Party
from streamer.speakers.assignment import ByChannel, ByVoice, SpeakerAssignment, speaker_names
from streamer.speakers.diarizer import MAX_SPEAKERS
from streamer.speakers.embeddings import SpeakerModel
from streamer.speakers.enrolment import KnownVoice
from streamer.speakers.roles import (
    MOVED,
    NO_CHANNELS,
    RoleAssigner,
    Roles,
    make_party,
)


class Defaults(NamedTuple):
    """A server's settings, for calls that state none of their own."""

    roles: Roles = ()  # by channel; they say nothing of who speaks first
    speakers: int | None = None  # on a mixed line

    def assigner(self, stated: Roles, score_agents: bool) -> RoleAssigner:
        """For parties who have no channels of their own."""
        if not stated and any(self.roles):
            return RoleAssigner.of((), score_agents, NO_CHANNELS)
        return RoleAssigner.of(stated or self.roles, score_agents, None)


@dataclass(frozen=True)
class PartySpec:
    """Several channels may prove to carry one signal, so it can give either kind of assignment."""

    channels: int
    roles: Roles  # empty if none were stated
    speakers: int | None
    defaults: Defaults
    known: Sequence[KnownVoice]
    score_agents: bool
    load_model: Callable[[], SpeakerModel]

    def __post_init__(self) -> None:
        if self.speakers is not None and not 1 <= self.speakers <= MAX_SPEAKERS:
            raise InputError(f"speakers must be from 1 to {MAX_SPEAKERS}")
        if self.channels > 1 and self.speakers is None and not self.known:
            self.by_channel()  # nothing speaks of a mixed line, so refuse a mistake at once
        elif self.channels == 1 or not self.fits_channels:
            self._check_one_signal()

    @property
    def fits_channels(self) -> bool:
        """Whether each channel could be one party."""
        try:
            self.by_channel()
        except InputError:
            return False
        return True

    @property
    def diarizes(self) -> bool:
        """Whether one signal may hold several speakers."""
        return bool(self.known) or self._speaker_count != 1

    def by_channel(self) -> ByChannel:
        roles = self.roles or self.defaults.roles
        if any(roles) and len(roles) != self.channels:
            raise InputError(f"{len(roles)} role(s) were given for {self.channels} channel(s)")
        if self.speakers not in (None, self.channels):
            raise InputError(
                f"each of {self.channels} channels is one speaker; mix them to find {self.speakers}"
            )
        if any(voice.role for voice in self.known) and not any(roles):
            raise InputError("enrolled voices are looked for on one channel only; give roles")
        named = zip(roles if any(roles) else [None] * self.channels, speaker_names(), strict=False)
        return ByChannel(
            [make_party(n, name, role, self.score_agents) for n, (role, name) in enumerate(named)]
        )

    def on_one_signal(self, earlier: Sequence[Party]) -> SpeakerAssignment:
        """`earlier` spoke on another node, which alone knew their voices."""
        self._check_one_signal()
        roles = self.defaults.assigner(self._roles_in_order, self.score_agents)
        if not self.diarizes:
            return ByChannel([roles.next_party(0, "A")[0]], roles.why_unscored)
        if earlier and any(roles.waiting):
            roles = RoleAssigner.of((), self.score_agents, MOVED)
        taken = [party.speaker for party in earlier]
        return ByVoice(self.load_model(), self._speaker_count, roles, self.known, taken)

    @property
    def _roles_in_order(self) -> Roles:
        one_for_one = self.channels == len(self.defaults.roles) == 1
        return self.roles or (self.defaults.roles if one_for_one else ())

    @property
    def _speaker_count(self) -> int | None:
        roles = self._roles_in_order
        # Roles fix the number, or an agent who was taken for one more person would be scored.
        counted = not self.known and (any(roles) or len(roles) > 1)
        return self.speakers or self.defaults.speakers or (len(roles) if counted else None)

    def _check_one_signal(self) -> None:
        most = min(self._speaker_count or MAX_SPEAKERS, MAX_SPEAKERS)
        if (least := max(len(self.known), len(self.roles))) > most:
            raise InputError(f"{least} voices or roles were given for {most} speaker(s) at most")
