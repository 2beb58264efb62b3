"""What a run over files writes at its end: the table of calls, and the report."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from streamer.cli.display import report
from streamer.cli.hearing import Recording
from streamer.errors import StreamerError
from streamer.events import CallEnd, Event
from streamer.storage.export import call_table
from streamer.storage.overview import Overview
from streamer.storage.report import write_report


class Results:
    """A call's events are kept past its end only for a report."""

    def __init__(self, table: Path | None, page: Path | None) -> None:
        self.failures: list[str] = []
        self.recordings: dict[str, Recording] = {}  # by call
        self.wanted = bool(table or page)
        self._table, self._page = table, page
        self._open: dict[str, list[Event]] = defaultdict(list)
        self._overviews: list[Overview] = []
        self._events: list[Event] = []

    def complain(self, error: StreamerError | str) -> None:
        report(error)
        self.failures.append(str(error))

    def add(self, events: Iterable[Event]) -> None:
        for event in events if self.wanted else ():
            self._open[event.call].append(event)
            if isinstance(event, CallEnd):
                whole, recording = self._open.pop(event.call), self.recordings.get(event.call)
                started = recording.started if recording else None
                self._overviews.append(Overview.of(event.call, started, whole))
                self._events += whole if self._page else ()

    def write(self) -> None:
        """With no call at all, earlier files of these names stay."""
        if not self._overviews:
            return
        worst_first = sorted(self._overviews, key=lambda overview: -overview.severity)
        if self._table:
            with self._table.open("w", encoding="utf-8", newline="") as file:
                file.writelines(call_table(worst_first))
        if self._page:
            files = {call: r.path for call, r in self.recordings.items() if r.path.is_file()}
            write_report(self._events, self._page, files, worst_first, self.failures)
