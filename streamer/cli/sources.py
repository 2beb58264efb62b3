"""A microphone or a file as a live source: blocks of samples, or seconds that were lost."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import click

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


def name_calls(paths: tuple[Path, ...]) -> list[str]:
    """Each file's stem; one that is repeated gets the first free suffix."""
    # A file name need not be valid Unicode, but JSON must be.
    stems = [p.stem.encode(errors="replace").decode()[:MAX_ID_LENGTH] or "call" for p in paths]
    taken, counts, names = set(stems), dict.fromkeys(stems, 0), []
    for stem in stems:
        counts[stem] += 1
        name = stem
        while counts[stem] > 1 and name in taken:
            suffix = f"-{counts[stem]}"
            name = stem[: MAX_ID_LENGTH - len(suffix)] + suffix
            counts[stem] += name in taken
        taken.add(name)
        names.append(name)
    return names


@contextmanager
def open_microphone(
    device: str | None, channels: int | None, roles: str, stop: asyncio.Event
) -> Iterator[Source]:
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


@contextmanager
def open_recording(path: Path, realtime: bool, stop: asyncio.Event) -> Iterator[Source]:
    from streamer.audio.files import AudioFile

    async def blocks() -> AsyncIterator[Floats | float]:
        due = time.monotonic()
        for block in file.blocks(_LIVE_BLOCK_S if realtime else _FAST_BLOCK_S):
            due += realtime * len(block) / file.rate
            await asyncio.sleep(max(0, due - time.monotonic()))
            if stop.is_set():
                return
            yield block

    with AudioFile(path) as file:
        yield Source(path.name, file.rate, file.channels, blocks())
