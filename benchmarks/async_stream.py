"""The CPU time of the asyncio stream against that of `Call.push`, on the same chunks.

    python benchmarks/async_stream.py RECORDING [--live]

With `--live`, ten calls get their chunks at the pace of speech, and both sides pay for the waiting.
"""

import argparse
import asyncio
import time
from pathlib import Path

import numpy as np

from streamer import Tracker
from streamer.audio.files import read_audio


async def cpu_time(
    tracker: Tracker, calls: list[list[np.ndarray]], rate: int, live: bool, stream: bool
) -> float:
    async def play(chunks: list[np.ndarray], at: float) -> None:
        opener = tracker.open_stream if stream else tracker.open_call
        target = opener(rate, chunks[0].shape[1])
        reading = asyncio.create_task(read(target)) if stream else None
        for chunk in chunks:
            if live:
                await asyncio.sleep((at := at + len(chunk) / rate) - time.monotonic())
            await target.push(chunk) if stream else target.push(chunk)
        await asyncio.gather(target.finish(), reading) if stream else target.end()

    async def read(events) -> None:
        async for _ in events:
            pass

    began, now = time.process_time(), time.monotonic()
    await asyncio.gather(*(play(chunks, now + 0.007 * n) for n, chunks in enumerate(calls)))
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--chunk-ms", type=int, default=20)
    parser.add_argument("--model", default="default")
    parser.add_argument("--live", action="store_true")
    parser.add_argument("--calls", type=int, default=10, help="with --live, of 3 s each")
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    (audio, rate), tracker = read_audio(args.recording), Tracker(args.model)
    tracker.warm_up()
    size, count = rate * args.chunk_ms // 1000, 3000 // args.chunk_ms
    chunks = [audio[at : at + size] for at in range(0, len(audio), size)]
    calls = [chunks[n * count :][:count] for n in range(args.calls)] if args.live else [chunks]
    rounds = [
        [asyncio.run(cpu_time(tracker, calls, rate, args.live, each)) for each in (False, True)]
        for _ in range(args.rounds)
    ]
    plain, streamed = np.sum(rounds, axis=0)
    print(f"push: {plain:.3f} s; stream: {streamed:.3f} s; {streamed / plain - 1:+.0%}")


if __name__ == "__main__":
    main()
