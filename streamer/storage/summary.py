"""A call's summary, worked out from its events."""

from streamer.dialogue.summary import Timed, Totals, party_of, turn_span
from streamer.events import CallStart, Event, Gap, Notice, Party, Summary, Turn


class SummaryBuilder:
    """Running totals over one call's events, in order. It keeps none of their text."""

    def __init__(self) -> None:
        self._totals = Totals()
        self._parties: dict[str, Party] = {}  # by speaker
        self._latest_end = 0.0
        self._lost_s = 0.0  # of audio since the latest turn
        self._missed_events = False  # since the latest turn

    @property
    def turns(self) -> int:
        return self._totals.turns

    def add(self, event: Event) -> None:
        if isinstance(event, CallStart):
            for party in event.parties:
                self._join(party)
        elif isinstance(event, Gap):
            self._lost_s += event.seconds or 0
            self._missed_events |= event.lost == "events"
        elif isinstance(event, Notice) and event.reason == "role":
            known = self._parties.get(event.speaker)
            self._join(Party(None, event.speaker, known.role if known else None, scored=False))
        elif isinstance(event, Turn):
            self._add_turn(event)

    def summary(self) -> Summary:
        """The call up to its latest turn."""
        return self._totals.summary()

    def _add_turn(self, turn: Turn) -> None:
        if not (known := self._parties.get(turn.speaker)) or known.role != turn.role:
            self._join(party_of(turn, known))
        timed = Timed(turn, *turn_span(turn, self._latest_end + self._lost_s))
        timed.text = None
        # Someone may have spoken in the events that are missing, so that time is not silence.
        unknown_s = timed.start - self._latest_end if self._missed_events else 0.0
        self._totals.lost_s += max(self._lost_s, unknown_s)
        self._totals.add(timed)
        self._latest_end = max(self._latest_end, timed.end)
        self._lost_s, self._missed_events = 0.0, False

    def _join(self, party: Party) -> None:
        self._parties[party.speaker] = party
        self._totals.join(party)
