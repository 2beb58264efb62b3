"""A microphone or a file as a live source: blocks of samples, or seconds that were lost."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import click

from streamer.errors import AudioError
from streamer.inference import Floats
from streamer.session.conversation import MAX_ID_LENGTH
from streamer.speakers.roles import parse_roles

_LIVE_BLOCK_S, _FAST_BLOCK_S = 0.02, 0.5


@dataclass(frozen=True)
class Source:
    name: str
    rate: int
    channels: int
    blocks: AsyncIterator[Floats | float]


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


@asynccontextmanager
async def open_recording(path: Path, realtime: bool, stop: asyncio.Event) -> AsyncIterator[Source]:
    """With `realtime`, audio comes at its own pace; holes in it are not waited out."""
    from streamer.audio.files import AudioFile

    loop, leaving = asyncio.get_running_loop(), threading.Event()

    async def blocks() -> AsyncIterator[Floats | float]:
        due = time.monotonic()
        decoded = file.blocks(_LIVE_BLOCK_S if realtime or file.is_pipe else _FAST_BLOCK_S)
        with unless_stopped(stop.is_set):
            while (block := await loop.run_in_executor(reader, next, decoded, None)) is not None:
                if realtime and not isinstance(block, float):
                    due += len(block) / file.rate
                    await asyncio.sleep(max(0, due - time.monotonic()))
                if stop.is_set():
                    return
                yield block

    # Reading has its own thread, since a pipe may stall. That ends before the file is closed.
    with ExitStack() as opened, ThreadPoolExecutor(1, "decoding") as reader:
        try:
            file = await loop.run_in_executor(
                reader, AudioFile, path, lambda: stop.is_set() or leaving.is_set()
            )
            opened.enter_context(file)
            yield Source(Path(file.name).name, file.rate, file.channels, blocks())
        finally:
            leaving.set()


@contextmanager
def unless_stopped(stopped: Callable[[], bool]) -> Iterator[None]:
    """Let a file's errors through, except after Ctrl-C, which itself cuts a pipe short."""
    try:
        yield
    except AudioError:
        if not stopped():
            raise
