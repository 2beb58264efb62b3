"""One chat: whole turns in, as text, audio or both, and events out."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from streamer.audio.frames import WIDE_RATE, Samples
from streamer.dialogue.summary import speaking_time
from streamer.errors import BundleError, InputError
from streamer.events import Event, Hindsight, Party, Summary
from streamer.session.conversation import Conversation
from streamer.session.scorer import TurnInput
from streamer.session.utterances import measure_utterance, read_utterance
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

    def say(
        self,
        speaker: str,
        text: str | None = None,
        *,
        audio: Samples | None = None,
        rate: int = WIDE_RATE,
        role: str | None = None,
    ) -> list[Event]:
        """Give exactly one turn, from its `text`, its mono `audio`, or both.

        A `role` holds from this turn on. Without one, a name such as `Agent 1` states it.
        """
        conversation = self._conversation
        conversation.check_open()
        speaker = unicodedata.normalize("NFC", speaker.strip())
        if not 0 < len(speaker) <= MAX_NAME:
            raise InputError(f"a speaker's name has 1 to {MAX_NAME} characters")
        if text is None and audio is None:
            raise InputError("a turn needs text, audio or both")
        if text and len(text) > MAX_TEXT:
            raise InputError(f"the text has {len(text)} characters; the limit is {MAX_TEXT}")
        samples = None if audio is None else read_utterance(audio, rate)
        party = self._find_party(speaker.encode(errors="replace").decode(), (role or "").strip())
        events = conversation.start() + conversation.join(party, self._roles.why_unscored)
        turn = self._read(party, text if samples is None or (text or "").strip() else None)
        if samples is not None:
            turn = self._hear(turn, samples, rate)
        self._clock = turn.end
        return conversation.release(events + conversation.add_turn(turn))

    def end(self, error: str | None = None) -> list[Event]:
        """Finish the chat; `error` says why, if it ends too soon."""
        conversation = self._conversation
        if conversation.ended:
            return []
        return conversation.release(conversation.start() + conversation.close(error, None))

    def summary(self) -> Summary:
        """The chat so far."""
        return self._conversation.timeline.totals.summary()

    def describe(self, who: str | None = None) -> str:
        """One line on how a speaker or a role sounds, and how that is changing; or everyone."""
        return self._conversation.timeline.moods.describe(who)

    def hindsight(self) -> Hindsight:
        """The turns so far, rescored with all of them known."""
        return self._conversation.hindsight()

    def restore(self, earlier: Sequence[Event], away_s: float) -> list[Event]:
        """Go on from the events of a node that was lost, after a gap."""
        self._clock = round(self._conversation.restore(earlier) + away_s, 3)
        for party in self._conversation.timeline.parties.values():
            self._parties[party.speaker.lower()], self._roles = party, self._roles.after(party)
        return [self._conversation.add_gap(round(away_s, 3))]

    def _read(self, party: Party, text: str | None) -> TurnInput:
        language = None
        if text is None:
            self._conversation.note_missed_words()
        else:
            text = text.encode(errors="replace").decode()
            language = self._languages.identify(party.speaker, text)
            text = self._conversation.mask(party.speaker, text, language)
        end = round(self._clock + speaking_time(text or ""), 3)
        return TurnInput(party, self._clock, end, text=text, language=language)

    def _hear(self, turn: TurnInput, samples: np.ndarray, rate: int) -> TurnInput:
        """With no speech in the audio, the turn stays as it is."""
        bundle = self._conversation.policy.bundle if turn.party.scored else None
        if not (spoken := measure_utterance(samples, rate, bundle)):
            return turn
        start = round(turn.start + spoken.lead_s, 3)
        end = round(start + spoken.seconds, 3)
        return turn._replace(start=start, end=end, voice=spoken.voice, spoken=True)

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
