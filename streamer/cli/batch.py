"""Files as fast as possible, one after another."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from streamer.audio.endpointer import BLOCK_S
from streamer.audio.files import AudioFile
from streamer.audio.recording import unless_stopped
from streamer.cli import INTERRUPTED
from streamer.cli.chats import Finish, is_chat, play_chats
from streamer.cli.display import print_events, printable, report
from streamer.cli.publishing import publish_all
from streamer.cli.sources import CallIds, name_calls
from streamer.errors import AudioError, InputError, StreamerError
from streamer.events import Event, Hindsight
from streamer.serve.settings import Settings
from streamer.session.call import Call
from streamer.session.chat import Chat
from streamer.storage.report import write_report
from streamer.tracker import Tracker

_PIPE_BLOCK_S = 0.1  # a pipe may be live


def process(
    paths: tuple[Path, ...],
    tracker: Tracker,
    settings: Settings,
    as_json: bool,
    page: Path | None,
    record: Callable[[list[Event]], None],
    rescored: bool,
) -> int:
    """Run the files, and give the exit status. `rescored` says that turns come with hindsight."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(INTERRUPTED) if stop.is_set() else stop.set())
    failed: list[StreamerError] = []
    kept: list[Event] = []

    names = name_calls(paths)
    ids = CallIds(name for path, name in zip(paths, names, strict=True) if not is_chat(path))

    def complain(error: StreamerError) -> None:
        report(error)
        failed.append(error)

    def open_chat(name: str) -> Chat:
        return tracker.open_chat(call=name, roles=settings.roles)

    def finish(conversation: Call | Chat, error: str | None) -> list[Event]:
        events = conversation.end(error)
        if settings.store and not rescored:
            events.insert(-1, conversation.hindsight())  # before `call_end`, as a server does
        return events

    def results() -> Iterator[list[Event]]:
        with _progress(len(paths), as_json) as show_progress:
            for index, (path, name) in enumerate(zip(paths, names, strict=True)):
                played = (
                    play_chats(path, ids, open_chat, finish, complain, stop)
                    if is_chat(path)
                    else _hear(path, name, tracker, settings, finish, stop)
                )
                try:
                    for events, share in played:
                        shown: list[Event] = [e for e in events if not isinstance(e, Hindsight)]
                        print_events(shown, as_json, chat=is_chat(path))
                        record(shown)
                        show_progress(path, index + share)
                        kept.extend(shown if page else ())
                        yield events
                except (AudioError, InputError) as error:
                    complain(error)
                if stop.is_set():
                    return

    publish_all(results(), settings)
    if page and kept:
        write_report(
            kept,
            page,
            {name: path for name, path in zip(names, paths, strict=True) if path.is_file()},
        )
    return INTERRUPTED if stop.is_set() else int(bool(failed))


def _hear(
    path: Path,
    name: str,
    tracker: Tracker,
    settings: Settings,
    finish: Finish,
    stop: threading.Event,
) -> Iterator[tuple[list[Event], float]]:
    """Yield events with the share of the file that is done."""
    with unless_stopped(stop.is_set), AudioFile(path, stop.is_set) as file, _naming(file):
        call = tracker.open_call(
            file.rate, file.channels, call=name, roles=settings.roles, speakers=settings.speakers
        )
        try:
            with unless_stopped(stop.is_set):
                for block in file.blocks(_PIPE_BLOCK_S if file.is_pipe else BLOCK_S):
                    events = call.skip(block) if isinstance(block, float) else call.push(block)
                    yield events, file.share_read
                    if stop.is_set():
                        break
        except AudioError as error:
            if call.seconds:
                yield finish(call, str(error).removeprefix(f"{file.name}: ")), 1
            raise
        yield finish(call, "interrupted" if stop.is_set() else None), 1


@contextmanager
def _naming(file: AudioFile) -> Iterator[None]:
    """Options may be refused as late as the first speech, which shows what the channels carry."""
    try:
        yield
    except InputError as error:
        raise AudioError(f"{file.name}: {error}") from None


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
