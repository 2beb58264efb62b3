"""A command's sources: checking them, naming their calls, and opening the microphone."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, closing
from pathlib import Path

import click

from streamer.audio.recording import Source
from streamer.inference import Floats
from streamer.session.conversation import MAX_ID_LENGTH
from streamer.speakers.roles import parse_roles


def check_source(
    files: tuple[Path, ...], mic: bool, device: str | None, channels: int | None
) -> None:
    if mic == bool(files):
        raise click.UsageError("give audio files or --mic" + (", not both" if mic else ""))
    if not mic and (device is not None or channels):
        raise click.UsageError("--device and --channels go with --mic")


def name_calls(paths: Sequence[Path]) -> list[str]:
    """Each file's stem, or `stdin` for `-`; one that is repeated gets a suffix."""
    stems = ["stdin" if str(path) == "-" else path.stem for path in paths]
    # A file name need not be valid Unicode, but JSON must be.
    return CallIds().claim([s.encode(errors="replace").decode()[:MAX_ID_LENGTH] for s in stems])


class CallIds:
    """The call ids of one run, which are all different."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._suffixes: dict[str, int] = {}  # the last that each id was given

    def reserve(self, names: Iterable[str]) -> None:
        self._taken.update(names)

    def claim(self, wanted: Sequence[str]) -> list[str]:
        """An id that is taken gets `-2`, `-3` or the like: the first that no other id wants."""
        reserved, names = set(wanted), []
        for base in (name or "call" for name in wanted):
            name = base
            while name in self._taken or (name != base and name in reserved):
                self._suffixes[base] = self._suffixes.get(base, 1) + 1
                suffix = f"-{self._suffixes[base]}"
                name = base[: MAX_ID_LENGTH - len(suffix)] + suffix
            self._taken.add(name)
            names.append(name)
        return names


@asynccontextmanager
async def open_microphone(
    device: str | None, channels: int | None, roles: str, stop: asyncio.Event
) -> AsyncIterator[Source]:
    from streamer.audio.microphone import Microphone, find_device

    async def blocks() -> AsyncIterator[Floats | float]:
        while not stop.is_set():
            if (block := await asyncio.to_thread(microphone.read, 0.1)) is not None:
                yield block
        microphone.close()
        for block in microphone.rest():
            yield block

    with closing(
        Microphone(find_device(device), channels or len(parse_roles(roles)))
    ) as microphone:
        yield Source(microphone.name, microphone.rate, microphone.channels, blocks())
