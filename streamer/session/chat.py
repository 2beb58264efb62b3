"""One chat: typed or already transcribed turns in, events out."""

import unicodedata
from collections.abc import Sequence

from streamer.dialogue.summary import speaking_time
from streamer.errors import BundleError, InputError
from streamer.events import Event, Hindsight, Party, Summary
from streamer.session.conversation import Conversation
from streamer.session.scorer import TurnInput
from streamer.speakers.roles import RoleAssigner, make_party, parse_roles, role_in_name
from streamer.words.typed_language import TypedLanguages

MAX_TEXT, MAX_NAME, MAX_PARTIES = 20_000, 200, 1000


class Chat:
    """Made by `Tracker.open_chat`. Use it from one thread at a time."""

    def __init__(self, conversation: Conversation, roles: RoleAssigner) -> None:
        if (bundle := conversation.policy.bundle).text_encoder is None:
            raise BundleError(f"model {bundle.description.name!r} was not trained on words")
        self.id = conversation.timeline.call
        self._conversation, self._roles = conversation, roles
        self._parties: dict[str, Party] = {}  # by name, in lower case
        self._languages, self._clock = TypedLanguages(), 0.0

    def start(self) -> list[Event]:
        """Give `call_start` now, and not with the first turn."""
        return self._conversation.release(self._conversation.start())

    def say(self, speaker: str, text: str, *, role: str | None = None) -> list[Event]:
        """A `role` holds from this turn on. Without one, a name such as `Agent 1` states it."""
        conversation = self._conversation
        conversation.check_open()
        speaker = unicodedata.normalize("NFC", speaker.strip())
        if not 0 < len(speaker) <= MAX_NAME:
            raise InputError(f"a speaker's name has 1 to {MAX_NAME} characters")
        if len(text) > MAX_TEXT:
            raise InputError(f"the text has {len(text)} characters; the limit is {MAX_TEXT}")
        speaker, text = (part.encode(errors="replace").decode() for part in (speaker, text))
        party = self._find_party(speaker, (role or "").strip())
        events = conversation.start() + conversation.join(party, self._roles.why_unscored)
        language = self._languages.identify(party.speaker, text)
        text, start = conversation.mask(party.speaker, text, language), self._clock
        self._clock = round(start + speaking_time(text), 3)
        events += conversation.add_turn(
            TurnInput(party, start, self._clock, text=text, language=language)
        )
        return conversation.release(events)

    def end(self, error: str | None = None) -> list[Event]:
        """Finish the chat; `error` says why, if it ends too soon."""
        conversation = self._conversation
        if conversation.ended:
            return []
        return conversation.release(conversation.start() + conversation.close(error, None))

    def summary(self) -> Summary:
        """The chat so far."""
        return self._conversation.timeline.totals.summary()

    def hindsight(self) -> Hindsight:
        """The turns so far, rescored with all of them known."""
        return self._conversation.hindsight()

    def restore(self, earlier: Sequence[Event], away_s: float) -> list[Event]:
        """Go on from the events of a node that was lost, after a gap."""
        self._clock = round(self._conversation.restore(earlier) + away_s, 3)
        for party in self._conversation.timeline.parties.values():
            self._parties[party.speaker.lower()], self._roles = party, self._roles.after(party)
        return [self._conversation.add_gap(round(away_s, 3))]

    def _find_party(self, speaker: str, role: str) -> Party:
        party = self._parties.get(key := speaker.lower())
        if party is None and len(self._parties) == MAX_PARTIES:
            raise InputError(f"a chat has {MAX_PARTIES} speakers at most")
        if role:
            name, (stated,) = party.speaker if party else speaker, parse_roles([role])
            if (restated := make_party(None, name, stated, self._roles.score_agents)) != party:
                party, self._roles = restated, self._roles.after(restated)
        elif party is None:
            party, self._roles = self._roles.next_party(None, speaker, role_in_name(speaker))
        assert party
        self._parties[key] = party
        return party
