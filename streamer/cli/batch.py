"""Files as fast as possible: those named one after another, and a folder's side by side."""

import logging
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from streamer.cli import INTERRUPTED
from streamer.cli.chats import is_chat, play_chats
from streamer.cli.display import call_line, print_events, printable
from streamer.cli.folders import StoredFiles, list_folder
from streamer.cli.hearing import Hearing, Recording
from streamer.cli.publishing import publish_all
from streamer.cli.results import Results
from streamer.cli.sources import CallIds, name_calls
from streamer.cli.workers import Workers
from streamer.errors import AudioError, InputError
from streamer.events import Event, Hindsight
from streamer.serve.settings import Settings
from streamer.session.chat import Chat
from streamer.storage.history import History
from streamer.storage.index import parse_events
from streamer.storage.overview import Overview
from streamer.storage.retention import DAY_S
from streamer.tracker import Tracker

ShowProgress = Callable[[Path, float], None]  # the file at hand, and how many are done

log = logging.getLogger(__name__)


@dataclass
class Batch:
    tracker: Tracker
    tracker_options: Mapping[str, Any]  # for other processes to make the same
    settings: Settings
    results: Results
    record: Callable[[list[Event]], None]
    as_json: bool
    jobs: int

    def __post_init__(self) -> None:
        settings, rescored = self.settings, self.tracker_options["hindsight"]
        self._hearing = Hearing(
            settings.roles, settings.speakers, bool(settings.store) and not rescored
        )
        self._stop = threading.Event()
        self._ids = CallIds()

    def run(self, paths: Sequence[Path]) -> int:
        """Give the exit status."""
        stop = self._stop
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: sys.exit(INTERRUPTED) if stop.is_set() else stop.set())
        files = [path for path in paths if not path.is_dir()]
        named = [*map(Recording, files, name_calls(files))]
        self._ids = CallIds(each.call for each in named if not is_chat(each.path))
        found = [each for path in paths if path.is_dir() for each in self._list(path)]
        self.results.recordings |= {r.call: r for r in named + found if not is_chat(r.path)}
        dates = {each.call: each.started for each in found if each.started}
        jobs = max(1, min(self.jobs, len(found)))
        with Workers(jobs, self._hearing, self.tracker, self.tracker_options, stop) as workers:
            publish_all(self._events(named, found, workers), self.settings, dates)
        self.results.write()
        return INTERRUPTED if stop.is_set() else int(bool(self.results.failures))

    def _list(self, folder: Path) -> list[Recording]:
        """The recordings that are still to be heard, each with an id of its own."""
        listing = list_folder(folder, self.results.complain, self._stop.is_set)
        if not listing.recordings:
            self.results.complain(f"{folder}: there is no recording in this folder or below it")
            return []
        new = self._not_stored(listing.recordings)
        counts = {
            "recording(s)": len(listing.recordings),
            "already stored": len(listing.recordings) - len(new),
            "dated only by when the file last changed": listing.undated,
            "other file(s) passed over": listing.others,
        }
        found = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
        log.info("%s: %s", printable(folder), found)
        names = self._ids.claim([each.call for each in new])
        return [each._replace(call=name) for each, name in zip(new, names, strict=True)]

    def _not_stored(self, recordings: list[Recording]) -> list[Recording]:
        """The others go into the table and the report as they were stored."""
        if not self.settings.store:
            return recordings
        history, new = History(self.settings.store, create=True), []
        files = StoredFiles(history, recordings)
        for recording in recordings:
            if not (stored := files.find(recording)):
                new.append(recording)
            elif self.results.wanted:
                (name,) = self._ids.claim([stored.call])
                self.results.recordings[name] = recording
                events = parse_events(history.events(stored.id))
                self.results.add(replace(event, call=name) for event in events)
        self._ids.reserve(files.names)
        days = self.settings.retention_days
        period_s = history.retention.period_s() if days is None else days * DAY_S
        if expired := sum(0 < period_s < time.time() - (each.started or 0) for each in new):
            log.warning(
                "%d recording(s) are past the retention period, and are not stored", expired
            )
        return new

    def _events(
        self, named: list[Recording], found: list[Recording], workers: Workers
    ) -> Iterator[list[Event]]:
        with _progress(len(named) + len(found), self.as_json) as show_progress:
            for index, recording in enumerate(named):
                for events, share in self._play(recording):
                    print_events(self._note(events), self.as_json, chat=is_chat(recording.path))
                    show_progress(recording.path, index + share)
                    yield events
                if self._stop.is_set():
                    return
            for count, (recording, heard) in enumerate(workers.hear(found), 1):
                show_progress(recording.path, len(named) + count)
                if heard and heard.events:
                    self._print_call(self._note(heard.events), f"{count}/{len(found)}")
                    yield heard.events
                if heard and heard.error:
                    self.results.complain(heard.error)

    def _play(self, recording: Recording) -> Iterator[tuple[list[Event], float]]:
        path, complain = recording.path, self.results.complain
        try:
            if is_chat(path):
                open_chat, finish = self._open_chat, self._hearing.finish
                yield from play_chats(path, self._ids, open_chat, finish, complain, self._stop)
            else:
                yield from self._hearing.play(self.tracker, recording, self._stop.is_set)
        except (AudioError, InputError) as error:
            complain(error)

    def _open_chat(self, name: str) -> Chat:
        return self.tracker.open_chat(call=name, roles=self.settings.roles)

    def _note(self, events: list[Event]) -> list[Event]:
        """Give the events that are shown, which is all but the history's own."""
        shown: list[Event] = [event for event in events if not isinstance(event, Hindsight)]
        self.record(shown)
        self.results.add(shown)
        return shown

    def _print_call(self, events: list[Event], place: str) -> None:
        """A folder's turns would be far too many to read."""
        if self.as_json:
            print_events(events, True)
        else:
            click.echo(f"{place:>9}  {call_line(Overview.of(events[0].call, None, events))}")


@contextmanager
def _progress(files: int, as_json: bool) -> Iterator[ShowProgress]:
    """A bar on a terminal, unless the JSON lines themselves are scrolling by on it."""
    if files < 2 or not sys.stderr.isatty() or (as_json and sys.stdout.isatty()):
        yield lambda *_: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    console = Console(stderr=True)
    with progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task("", total=files)
        yield lambda path, done: bar.update(task, description=printable(path.name), completed=done)
