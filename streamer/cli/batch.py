"""Files as fast as possible, one after another."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from streamer.audio.endpointer import BLOCK_S
from streamer.audio.files import AudioFile
from streamer.cli import INTERRUPTED
from streamer.cli.chats import is_chat, play_chats
from streamer.cli.display import print_events, printable, report
from streamer.cli.publishing import publish_all
from streamer.cli.sources import name_calls
from streamer.errors import AudioError, InputError, StreamerError
from streamer.events import Event
from streamer.serve.settings import Settings
from streamer.session.chat import Chat
from streamer.storage.report import write_report
from streamer.tracker import Tracker


def process(
    paths: tuple[Path, ...],
    tracker: Tracker,
    settings: Settings,
    as_json: bool,
    page: Path | None,
    record: Callable[[list[Event]], None],
) -> int:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(INTERRUPTED) if stop.is_set() else stop.set())
    failed: list[StreamerError] = []
    kept: list[Event] = []

    names = name_calls(paths)
    taken = {name for path, name in zip(paths, names, strict=True) if not is_chat(path)}

    def complain(error: StreamerError) -> None:
        report(error)
        failed.append(error)

    def open_chat(name: str) -> Chat:
        if name in taken:
            raise InputError(f"the call {name!r} is in another file too")
        chat = tracker.open_chat(call=name, roles=settings.roles)
        taken.add(name)
        return chat

    def results() -> Iterator[list[Event]]:
        with _progress(len(paths), as_json) as show_progress:
            for index, (path, name) in enumerate(zip(paths, names, strict=True)):
                played = (
                    play_chats(path, open_chat, complain, stop)
                    if is_chat(path)
                    else _hear(path, name, tracker, settings, stop)
                )
                try:
                    for events, share in played:
                        print_events(events, as_json)
                        record(events)
                        show_progress(path, index + share)
                        kept.extend(events if page else ())
                        yield events
                except (AudioError, InputError) as error:
                    complain(error)
                if stop.is_set():
                    return

    publish_all(results(), settings)
    if page and kept:
        write_report(kept, page)
    return INTERRUPTED if stop.is_set() else int(bool(failed))


def _hear(
    path: Path, name: str, tracker: Tracker, settings: Settings, stop: threading.Event
) -> Iterator[tuple[list[Event], float]]:
    """Yield events with the share of the file that is done."""
    with AudioFile(path) as file:
        try:
            call = tracker.open_call(
                file.rate,
                file.channels,
                call=name,
                roles=settings.roles,
                speakers=settings.speakers,
            )
        except InputError as error:
            raise AudioError(f"{path}: {error}") from None
        try:
            for block in file.blocks(BLOCK_S):
                yield call.push(block), min(1, call.seconds / (file.seconds or 1e9))
                if stop.is_set():
                    break
        except AudioError as error:
            if call.seconds:
                yield call.end(str(error).removeprefix(f"{path}: ")), 1
            raise
        yield call.end("interrupted" if stop.is_set() else None), 1


@contextmanager
def _progress(files: int, as_json: bool) -> Iterator[Callable[[Path, float], None]]:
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
