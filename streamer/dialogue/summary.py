"""Running totals for each speaker, in constant memory."""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

from streamer.events import Moment, Party, SpeakerSummary, Summary, Turn
from streamer.words.languages import is_foreign

_EDGE_S = 10.0  # of a speaker's own speech: what counts as their opening and their closing
_INTERRUPTION_S = 1.0  # a shorter turn over someone else's is a "mm-hm"
_CUT_IN_S = 0.3  # starting closer to the other's end is just a quick reply
_RECENT_S = 12.0  # longer than any turn
_WORD_S, _LONGEST_S = 0.35, 10.0


class Overlap(NamedTuple):
    turn: int  # the other speaker's
    seconds: float


class Timed:
    """What totals and alerts need of a turn. One that came as text has times here too."""

    def __init__(self, turn: Turn, start: float, end: float) -> None:
        self.turn, self.speaker, self.start, self.end = turn.turn, turn.speaker, start, end
        self.emotion, self.sentiment = turn.emotion, turn.sentiment
        self.probabilities, self.text = turn.probabilities, turn.text
        self.inputs = turn.inputs


def speaking_time(text: str) -> float:
    """Alerts and summaries count seconds, so a typed turn lasts as long as it would take to say."""
    return min(_LONGEST_S, _WORD_S * max(1, len(text.split())))


def turn_span(turn: Turn, clock: float) -> tuple[float, float]:
    """A published turn's start and end. A typed one starts at `clock`, where the last one ended."""
    if turn.start is None or turn.end is None:
        return clock, round(clock + speaking_time(turn.text or ""), 3)
    return turn.start, turn.end


def party_of(turn: Turn, known: Party | None) -> Party:
    """A published turn's party. A scored one's turn has no scores if it is only foreign text."""
    scored = turn.emotion is not None or turn.role == "customer"
    if known and known.role == turn.role and is_foreign(turn.language):
        scored |= known.scored
    return Party(turn.channel, turn.speaker, turn.role, scored)


def length(turn: Timed) -> float:
    return turn.end - turn.start


def mean_sentiment(turns: Iterable[Timed]) -> float | None:
    """Weighted by length, so that how speech was cut into turns does not matter."""
    scored = [(length(turn), turn.sentiment) for turn in turns if turn.sentiment is not None]
    total = sum(seconds for seconds, _ in scored)
    return round(sum(seconds * value for seconds, value in scored) / total, 4) if total else None


class RecentSpeech:
    """One speaker's latest turns: just enough of them to fill `seconds`."""

    def __init__(self, seconds: float) -> None:
        self.turns: deque[Timed] = deque()
        self.seconds = 0.0
        self._wanted = seconds

    def add(self, turn: Timed) -> list[Timed]:
        """Give the turns that no longer fit."""
        self.turns.append(turn)
        self.seconds += length(turn)
        dropped = []
        while len(self.turns) > 1 and self.seconds - length(self.turns[0]) >= self._wanted:
            dropped.append(self.turns.popleft())
            self.seconds -= length(dropped[-1])
        return dropped


class _Speaker:
    def __init__(self, party: Party) -> None:
        self.party, self.turns, self.talk_time, self.interruptions = party, 0, 0.0, 0
        self.forget_scores()

    def forget_scores(self) -> None:
        self._scored_s = 0.0
        self._emotions: dict[str, float] = defaultdict(float)
        self._opening: list[Timed] = []
        self._closing = RecentSpeech(_EDGE_S)
        self._worst: Moment | None = None

    def add(self, turn: Timed) -> None:
        self.turns += 1
        self.talk_time += length(turn)
        if turn.emotion and turn.sentiment is not None:
            if self._scored_s < _EDGE_S:
                self._opening.append(turn)
            self._closing.add(turn)
            self._scored_s += length(turn)
            self._emotions[turn.emotion] += length(turn)
            if not self._worst or turn.sentiment < self._worst.sentiment:
                self._worst = Moment(turn.turn, turn.start, turn.emotion, turn.sentiment)

    def summary(self) -> SpeakerSummary:
        shares = {label: round(s / self._scored_s, 3) for label, s in self._emotions.items()}
        return SpeakerSummary(
            speaker=self.party.speaker,
            role=self.party.role,
            turns=self.turns,
            talk_time=round(self.talk_time, 3),
            interruptions=self.interruptions,
            emotions=shares or None,
            opening_sentiment=mean_sentiment(self._opening),
            closing_sentiment=mean_sentiment(self._closing.turns),
            worst=self._worst,
        )


class Totals:
    def __init__(self) -> None:
        self.turns = 0
        self.lost_s = 0.0
        self._speakers: dict[str, _Speaker] = {}
        self._recent: deque[Timed] = deque()
        self._speech_s = self._latest = 0.0

    def join(self, party: Party) -> None:
        """A party may join again with another role. If that is staff, their scores go."""
        speaker = self._speakers.setdefault(party.speaker, _Speaker(party))
        speaker.party = party
        if not party.scored:
            speaker.forget_scores()

    def add(self, turn: Timed) -> list[Overlap]:
        """Give the earlier turns that this one overlaps. Each pair is met once, at its second."""
        while self._recent and self._recent[0].end < turn.end - _RECENT_S:
            self._recent.popleft()
        overlaps, covered = [], turn.start
        self._speech_s += length(turn)
        for other in sorted(self._recent, key=lambda other: other.start):
            end = min(turn.end, other.end)
            if (seconds := end - max(turn.start, other.start)) <= 0:
                continue
            overlaps.append(Overlap(other.turn, seconds))
            self._speech_s -= max(0, end - max(covered, other.start))
            covered = max(covered, end)
            later = max(turn, other, key=lambda each: each.start)
            if seconds >= _CUT_IN_S and length(later) >= _INTERRUPTION_S:
                self._speakers[later.speaker].interruptions += 1
        self._recent.append(turn)
        self._speakers[turn.speaker].add(turn)
        self.turns += 1
        self._latest = max(self._latest, turn.end)
        return overlaps

    def summary(self, duration: float | None = None) -> Summary:
        duration = self._latest if duration is None else duration
        silence = max(0.0, duration - self._speech_s - self.lost_s)
        speakers = [speaker.summary() for speaker in self._speakers.values()]
        return Summary(round(duration, 3), round(silence, 3), speakers)
