"""Delay, CPU and memory of a server that holds many live calls.

    python benchmarks/live_calls.py RECORDING --calls 100 [--model open] [--roles customer,agent]

It starts a server on loopback and plays the recording into it, each call from another place, in
20 ms frames. A delay runs from the end of the speech to its event, so it holds the closing pause.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import aiohttp
import numpy as np
import psutil

from streamer.audio.files import read_audio
from streamer.cli import loop

FRAME_S = 0.02
START_SPREAD_S = 2.0


class Load:
    def __init__(self, args: argparse.Namespace, server: psutil.Process, address: str) -> None:
        audio, rate = read_audio(args.recording)
        size = round(rate * FRAME_S)
        whole = (audio[: len(audio) // size * size].clip(-1, 1) * 32767).astype("<i2")
        self.frames = [frame.tobytes() for frame in whole.reshape(-1, size * audio.shape[1])]
        self.url = f"{address}/v1/audio?rate={rate}&channels={audio.shape[1]}&roles={args.roles}"
        self.args, self.server = args, server
        self.delays: list[float] = []
        self.counts: Counter[str] = Counter()

    async def call(self, session: aiohttp.ClientSession, place: float) -> None:
        await asyncio.sleep(place * START_SPREAD_S)
        async with session.ws_connect(self.url) as socket:
            began = time.monotonic()
            sending = asyncio.create_task(self.send(socket, int(place * len(self.frames)), began))
            async for message in socket:
                event = json.loads(message.data)
                self.counts[event["type"]] += 1
                if event.get("emotion"):
                    self.counts["words"] += "words" in event["inputs"]
                    self.delays.append(time.monotonic() - began - event["end"])
            await sending

    async def send(self, socket: aiohttp.ClientWebSocketResponse, first: int, began: float) -> None:
        for count in range(1, round(self.args.seconds / FRAME_S) + 1):
            await asyncio.sleep(began + count * FRAME_S - time.monotonic())
            await socket.send_bytes(self.frames[(first + count) % len(self.frames)])
        await socket.send_json({"type": "end"})

    async def run(self) -> None:
        calls, seconds = self.args.calls, self.args.seconds
        idle, cpu_before = self.server.memory_info().rss, sum(self.server.cpu_times()[:2])
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            running = asyncio.gather(*(self.call(session, n / calls) for n in range(calls)))
            await asyncio.wait([running], timeout=seconds - 1)
            busy = self.server.memory_info().rss
            await running
        cores = (sum(self.server.cpu_times()[:2]) - cpu_before) / seconds
        median, high = 1000 * np.percentile(self.delays, (50, 95))
        ended, gaps, errors = (self.counts[kind] for kind in ("call_end", "gap", "error"))
        each = (busy - idle) / calls / 1e6
        print(f"{calls} calls: {ended} ended, {gaps} gaps, {errors} errors")
        print(f"{len(self.delays)} scored turns: p50 {median:.0f} ms, p95 {high:.0f} ms")
        print(f"{self.counts['words'] / len(self.delays):.0%} of them had words")
        print(f"server: {cores:.2f} cores, {idle / 1e6:.0f} MB idle, {each:.2f} MB more a call")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--calls", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--model", default="default")
    parser.add_argument("--roles", default="none")
    parser.add_argument("--words", action="store_true")
    args = parser.parse_args()
    options = ["--port", "0", "--model", args.model, "--max-calls", str(args.calls)]
    options += ["--words"] * args.words
    command = [sys.executable, "-m", "streamer", "serve", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            if "ws://" not in (line := server.stderr.readline()):
                sys.exit(line)
            loop.run(Load(args, psutil.Process(server.pid), line.split()[-1]).run())
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
