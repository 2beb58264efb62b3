"""One call at a glance, and how bad it was: what lists, tables and trends are made from."""

from collections.abc import Iterable
from typing import NamedTuple

from streamer.events import Alert, CallEnd, CallStart, Error, Event, SpeakerSummary, Summary
from streamer.storage.summary import SummaryBuilder

_UNSCORED = -2.0  # the severity of a call with no sentiment, below that of any other


class Overview(NamedTuple):
    call: str
    started: float | None  # Unix time
    metadata: dict[str, str]
    chat: bool
    summary: Summary
    alerts: list[Alert]  # those raised
    error: str | None

    @classmethod
    def of(cls, call: str, started: float | None, events: Iterable[Event]) -> "Overview":
        builder, start, end, alerts, error = SummaryBuilder(), None, None, [], None
        for event in events:
            builder.add(event)
            if isinstance(event, CallStart):
                start = event
            elif isinstance(event, Alert) and event.state == "raised":
                alerts.append(event)
            elif isinstance(event, Error):
                error = event.message
            elif isinstance(event, CallEnd):
                end = event
        metadata, chat = (start.metadata, start.rate is None) if start else ({}, False)
        summary = end.summary if end else builder.summary()
        return cls(call, started, metadata, chat, summary, alerts, error)

    def tag(self, key: str) -> str:
        """The metadata with this key in any letter case; empty if there is none."""
        return next((value for name, value in self.metadata.items() if name.lower() == key), "")

    @property
    def customer(self) -> SpeakerSummary | None:
        """The scored speaker who fared worst. Staff never count, even where they are scored."""
        scored = (each for each in self.summary.speakers if each.worst and each.role != "agent")
        return min(scored, key=_low_point, default=None)

    @property
    def severity(self) -> float:
        """Higher is worse. Each alert about emotion or a phrase outweighs any sentiment."""
        urgent = sum(a.kind in ("emotion", "phrase") and a.role != "agent" for a in self.alerts)
        return 4 * urgent + (-_low_point(customer) if (customer := self.customer) else _UNSCORED)


def _low_point(speaker: SpeakerSummary) -> float:
    """From -1 to 1: the mean of how they closed, and of their worst moment."""
    return (
        (speaker.closing_sentiment or 0) + (speaker.worst.sentiment if speaker.worst else 0)
    ) / 2
