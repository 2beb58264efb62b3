"""A conversation's numbered events, and the totals and alerts that follow from its turns."""

from collections.abc import Sequence
from typing import Any, TypeVar

from streamer.dialogue.alerts import Alerts, Change
from streamer.dialogue.moods import Moods
from streamer.dialogue.rules import Rule
from streamer.dialogue.summary import Timed, Totals
from streamer.events import Alert, Event, Gap, Party, Turn

Numbered = TypeVar("Numbered", bound=Event)


class Timeline:
    """It runs no network, so a call's turns can be played through a new one."""

    def __init__(self, call: str, rules: Sequence[Rule]) -> None:
        self.call, self.seq = call, 0
        self.parties: dict[str, Party] = {}
        self.totals, self.moods, self._alerts = Totals(), Moods(), Alerts(rules)

    def next_event(self, kind: type[Numbered], /, **fields: Any) -> Numbered:
        self.seq += 1
        numbered: dict[str, Any] = {"call": self.call, "seq": self.seq}
        return kind(**fields | numbered)

    def join(self, party: Party) -> bool:
        """Whether the party is new, or has another role than before."""
        known, self.parties[party.speaker] = self.parties.get(party.speaker), party
        if known and (known.role, known.scored) == (party.role, party.scored):
            return False
        self.totals.join(party)
        self.moods.join(party)
        self._alerts.join(party)
        return True

    def add_turn(self, fields: dict[str, Any], start: float, end: float) -> list[Event]:
        turn = self.next_event(Turn, **fields)
        timed = Timed(turn, start, end)
        self.moods.add(turn, timed)
        return [turn, *self._announce(self._alerts.on_turn(timed, self.totals.add(timed)))]

    def add_quiet(self, time: float) -> list[Event]:
        return self._announce(self._alerts.on_quiet(time))

    def add_gap(self, seconds: float) -> Gap:
        self._alerts.on_loss(seconds)
        self.totals.lost_s += seconds
        return self.next_event(Gap, lost="audio", seconds=round(seconds, 3))

    def _announce(self, changes: list[Change]) -> list[Event]:
        return [self.next_event(Alert, **change._asdict()) for change in changes]
