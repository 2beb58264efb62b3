"""Turns as RTTM, the form in which diarization is scored."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from streamer.errors import InputError
from streamer.events import Event, Turn


@contextmanager
def rttm_writer(path: Path | None) -> Iterator[Callable[[Iterable[Event]], None]]:
    if path is None:
        yield lambda _: None
        return
    try:
        file = path.open("w", encoding="utf-8", buffering=1)
    except OSError as error:
        raise InputError(f"{path}: {str(error.strerror).lower()}") from None
    with file:
        yield lambda events: file.writelines(map(_line, events))


def _line(turn: Event) -> str:
    if not isinstance(turn, Turn) or turn.channel is None or turn.start is None or not turn.end:
        return ""
    call, speaker = ("_".join(name.split()) or "_" for name in (turn.call, turn.speaker))
    span = f"{turn.start:.3f} {turn.end - turn.start:.3f}"
    return f"SPEAKER {call} {turn.channel + 1} {span} <NA> <NA> {speaker} <NA> <NA>\n"
