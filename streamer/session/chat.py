"""One chat: typed or already transcribed turns in, events out."""

import unicodedata
from collections import deque
from collections.abc import Mapping

from streamer.errors import BundleError, InputError
from streamer.events import Event
from streamer.session.conversation import Conversation, Policy
from streamer.speakers.assignment import ROLES, Roles, make_party

MAX_TEXT, MAX_NAME, MAX_PARTIES = 20_000, 200, 1000
# Alerts and summaries count seconds, so a message lasts as long as it would take to say.
_WORD_S, _LONGEST_S = 0.35, 10.0


class Chat(Conversation):
    """Made by `Tracker.open_chat`."""

    def __init__(
        self,
        policy: Policy,
        call: str,
        metadata: Mapping[str, str],
        roles: Roles,
        score_agents: bool,
    ) -> None:
        if policy.bundle.text_encoder is None:
            raise BundleError(f"model {policy.bundle.description.name!r} was not trained on words")
        super().__init__(policy, call, metadata)
        self._roles, self._score_agents = deque(roles), score_agents
        self._clock = 0.0

    def say(self, speaker: str, text: str) -> list[Event]:
        """A speaker who is called `customer` or `agent` has that role."""
        speaker = unicodedata.normalize("NFC", speaker.strip())
        if not 0 < len(speaker) <= MAX_NAME:
            raise InputError(f"a speaker's name has 1 to {MAX_NAME} characters")
        if len(text) > MAX_TEXT:
            raise InputError(f"the text has {len(text)} characters; the limit is {MAX_TEXT}")
        speaker, text = (part.encode(errors="replace").decode() for part in (speaker, text))
        events = self.start()
        party = next((p for p in self.parties if p.speaker.lower() == speaker.lower()), None)
        if party is None:
            if len(self.parties) == MAX_PARTIES:
                raise InputError(f"a chat has {MAX_PARTIES} speakers at most")
            party = make_party(None, speaker, self._role_for(speaker), self._score_agents)
        start = self._clock
        self._clock = round(start + min(_LONGEST_S, _WORD_S * max(1, len(text.split()))), 3)
        return self._release(
            events + self._take(self._draft(party, start, self._clock, None, text))
        )

    def end(self, error: str | None = None) -> list[Event]:
        return [] if self._ended else self._release(self.start() + self.close(error))

    def _move_clock(self, seconds: float) -> None:
        self._clock += seconds

    def _role_for(self, speaker: str) -> str | None:
        if (role := speaker.lower()) not in ROLES:
            return self._roles.popleft() if self._roles else None
        if role in self._roles:
            self._roles.remove(role)
        return role
