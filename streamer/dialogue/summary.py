"""Running totals for each speaker, in constant memory."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from streamer.events import Party, SpeakerSummary, Summary, Turn


class Totals:
    def __init__(self, parties: Sequence[Party]) -> None:
        self._parties = parties
        self._turns: Counter[str] = Counter()
        self._talk_time: dict[str, float] = defaultdict(float)
        self._emotions: dict[str, Counter[str]] = defaultdict(Counter)

    @property
    def turns(self) -> int:
        return self._turns.total()

    def add(self, turn: Turn) -> None:
        self._turns[turn.speaker] += 1
        self._talk_time[turn.speaker] += turn.end - turn.start
        if turn.emotion:
            self._emotions[turn.speaker][turn.emotion] += 1

    def summary(self, duration: float) -> Summary:
        speakers = [
            SpeakerSummary(
                speaker=party.speaker,
                role=party.role,
                turns=self._turns[party.speaker],
                talk_time=round(self._talk_time[party.speaker], 3),
                emotions=dict(self._emotions[party.speaker]),
            )
            for party in self._parties
        ]
        return Summary(round(duration, 3), speakers)
