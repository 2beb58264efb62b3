"""Delay, CPU and memory of a server that holds many live calls.

    python benchmarks/live_calls.py RECORDING --calls 100 [--model open] [--roles customer,agent]

It starts a server on loopback and plays the recording into it, each call from another place, in
20 ms frames. A delay runs from the end of the speech to its event, so it holds the closing pause.
"""

import argparse
import asyncio
import base64
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import aiohttp
import numpy as np
import psutil

from streamer.audio.encodings import ENCODINGS
from streamer.audio.files import read_audio
from streamer.cli import loop

FRAME_S = 0.02
START_SPREAD_S = 2.0
TRACKS = ("inbound", "outbound")
MEDIA = '{"event":"media","streamSid":"MZ0","media":{"track":"%s","timestamp":"%d","payload":"%s"}}'


class Load:
    def __init__(self, args: argparse.Namespace, server: psutil.Process, address: str) -> None:
        audio, rate = read_audio(args.recording)
        size = round(rate * FRAME_S)
        whole = (audio[: len(audio) // size * size].clip(-1, 1) * 32767).astype("<i2")
        self.frames = [frame.tobytes() for frame in whole.reshape(-1, size * audio.shape[1])]
        self.url = f"{address}/v1/audio?rate={rate}&channels={audio.shape[1]}&roles={args.roles}"
        self.url += "&types=error"
        if args.twilio:
            self.url = f"{address}/v1/twilio"
            table = ENCODINGS["mulaw"].table
            order = table.argsort()
            codes = order[np.searchsorted(table[order], whole).clip(max=255)].astype("u1")
            self.payloads = [
                [base64.b64encode(track.tobytes()).decode() for track in frame.T]
                for frame in codes.reshape(-1, size, 2)
            ]
        self.watch_url = f"{address}/v1/events"
        self.began: dict[str, float] = {}
        self.args, self.server = args, server
        self.delays: list[float] = []
        self.counts: Counter[str] = Counter()

    async def watch(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        while self.counts["call_end"] < self.args.calls:
            event = await socket.receive_json()
            self.counts[event["type"]] += 1
            if event.get("emotion"):
                self.counts["words"] += "words" in event["inputs"]
                self.delays.append(time.monotonic() - self.began[event["call"]] - event["end"])

    async def call(self, session: aiohttp.ClientSession, place: float) -> None:
        await asyncio.sleep(place * START_SPREAD_S)
        name, twilio, first = str(place), self.args.twilio, int(place * len(self.frames))
        async with session.ws_connect(self.url if twilio else f"{self.url}&call={name}") as socket:
            if twilio:
                own = {"roles": self.args.roles}
                start = {"callSid": name, "tracks": TRACKS, "customParameters": own}
                await socket.send_json({"event": "start", "start": start})
            began = self.began[name] = time.monotonic()
            for count in range(1, round(self.args.seconds / FRAME_S) + 1):
                await asyncio.sleep(began + count * FRAME_S - time.monotonic())
                frame = (first + count) % len(self.frames)
                if not twilio:
                    await socket.send_bytes(self.frames[frame])
                    continue
                for track, payload in zip(TRACKS, self.payloads[frame], strict=True):
                    await socket.send_str(MEDIA % (track, 20 * count, payload))
            await socket.send_json({"event": "stop"} if twilio else {"type": "end"})
            async for _ in socket:
                pass

    async def run(self) -> None:
        calls, seconds = self.args.calls, self.args.seconds
        idle, cpu_before = self.server.memory_info().rss, sum(self.server.cpu_times()[:2])
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            watching = asyncio.create_task(self.watch(await session.ws_connect(self.watch_url)))
            running = asyncio.gather(*(self.call(session, n / calls) for n in range(calls)))
            await asyncio.wait([running], timeout=seconds - 1)
            busy = self.server.memory_info().rss
            await running
            await asyncio.wait([watching], timeout=20)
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
    parser.add_argument("--words", action=argparse.BooleanOptionalAction, help="as for serve")
    parser.add_argument("--twilio", action="store_true", help="for two channels at 8 kHz")
    args = parser.parse_args()
    options = ["--port", "0", "--model", args.model, "--max-calls", str(args.calls)]
    options += {None: [], True: ["--words"], False: ["--no-words"]}[args.words]
    command = [sys.executable, "-m", "streamer", "serve", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            while "ws://" not in (line := server.stderr.readline()):
                if not line:
                    sys.exit("the server did not start")
                sys.stderr.write(line)
            loop.run(Load(args, psutil.Process(server.pid), line.split()[-1]).run())
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
