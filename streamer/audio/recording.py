"""A file as a source for the event loop: blocks of samples, or seconds that were lost."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from streamer.errors import AudioError
from streamer.inference import Floats

_LIVE_BLOCK_S, _FAST_BLOCK_S = 0.02, 0.5


@dataclass(frozen=True)
class Source:
    name: str
    rate: int
    channels: int
    blocks: AsyncIterator[Floats | float]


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
