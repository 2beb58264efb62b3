"""How each party sounds now and how that is changing, as a sentence for a language model."""

from streamer.dialogue.summary import RecentSpeech, Timed, mean_sentiment
from streamer.events import Party, Turn

NOTHING_KNOWN = "It is not known how they sound."
_BEFORE_S = 12.0  # of their own speech, that the latest turn is compared with
_CHANGE = 0.25  # in sentiment
_UNSURE_BELOW, _WORKED_UP = 0.5, 0.3


class _Mood:
    def __init__(self, party: Party) -> None:
        self.party, self.sentence = party, ""
        self._before = RecentSpeech(_BEFORE_S)
        self._emotion, self._run = "", 0

    def add(self, turn: Turn, timed: Timed) -> None:
        if turn.emotion is None or turn.confidence is None or turn.sentiment is None:
            return
        self._run = self._run + 1 if turn.emotion == self._emotion else 1
        self._emotion = turn.emotion
        before = mean_sentiment(self._before.turns)
        self._before.add(timed)
        verb = "sounds" if turn.confidence >= _UNSURE_BELOW else "may be"
        lasting = f" ({self._run} turns in a row)" if self._run > 1 else ""
        raised = ", and more worked up than usual" if (turn.arousal or 0) >= _WORKED_UP else ""
        trend = "" if before is None else f"; their mood is {_trend(turn.sentiment - before)}"
        self.sentence = f"{verb} {turn.emotion}{lasting}{raised}{trend}."


def _trend(change: float) -> str:
    if abs(change) < _CHANGE:
        return "steady"
    return "improving" if change > 0 else "getting worse"


class Moods:
    """Another thread may call `describe` while turns are added."""

    def __init__(self) -> None:
        self._moods: dict[str, _Mood] = {}

    def join(self, party: Party) -> None:
        """A party may join again with another role. If that is staff, their mood goes."""
        if party.scored:
            self._moods.setdefault(party.speaker, _Mood(party)).party = party
        else:
            self._moods.pop(party.speaker, None)

    def add(self, turn: Turn, timed: Timed) -> None:
        if mood := self._moods.get(turn.speaker):
            mood.add(turn, timed)

    def describe(self, who: str | None) -> str:
        """`who` is a speaker or a role; None is everyone. It quotes nothing that was said."""
        known = [mood for mood in [*self._moods.values()] if mood.sentence]
        roles, sentences = [mood.party.role for mood in known], []
        for mood in known:
            speaker, role = " ".join(mood.party.speaker.split()), mood.party.role
            if who is None or who.lower() in (mood.party.speaker.lower(), role):
                name = f"The {role}" if role and roles.count(role) == 1 else f"Speaker {speaker}"
                sentences.append(f"{name} {mood.sentence}")
        return " ".join(sentences) or NOTHING_KNOWN
