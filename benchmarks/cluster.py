"""What another node's event costs a node and the broker. It needs mosquitto.

    python benchmarks/cluster.py RECORDING [--calls 150]

This process plays a node: it publishes the recording's events as many calls, at their usual rate.
It sends a summary after each turn, as a node does while a subscriber asks for them.
"""

import argparse
import asyncio
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
from msgspec.structs import replace

from streamer import Event, Tracker
from streamer.audio.files import read_audio
from streamer.events import SummarySoFar
from streamer.serve.outlets.cluster import Cluster
from streamer.serve.outlets.hub import Hub
from streamer.serve.settings import Settings

EVENTS = 25  # of each call


def record(path: Path) -> tuple[list[Event], float]:
    audio, rate = read_audio(path)
    call, events = Tracker("open").open_call(rate, 2, roles="customer,agent"), []
    for event in call.push(audio):
        events.append(event)
        if event.type == "turn":
            events.append(SummarySoFar(call=call.id, summary=call.summary()))
    return events, len(audio) / rate


async def publish(url: str, events: list[Event], calls: int, each_s: float) -> None:
    hub = Hub()
    async with Cluster(hub, Settings(mqtt=url, cluster="benchmark")).joined():
        due = time.monotonic()
        for event in events:
            for number in range(calls):
                hub.publish([replace(event, call=f"call-{number}")])
                due += each_s
                await asyncio.sleep(due - time.monotonic())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--calls", type=int, default=150)
    args = parser.parse_args()
    events, seconds = record(args.recording)
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"mqtt://127.0.0.1:{(port := free.getsockname()[1])}"
    mosquitto = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
    serve = [
        "-m",
        "streamer",
        "serve",
        "--no-words",
        "--port",
        "0",
        "--mqtt",
        url,
        "--cluster",
        "benchmark",
    ]
    broker = psutil.Popen([mosquitto, "-p", str(port)], stderr=subprocess.DEVNULL)
    node = psutil.Popen([sys.executable, *serve], stderr=subprocess.PIPE)
    try:
        next(line for line in node.stderr if b"ws://" in line)
        time.sleep(1)
        before, rate = [sum(p.cpu_times()[:2]) for p in (node, broker)], len(events) / seconds
        asyncio.run(publish(url, events[:EVENTS], args.calls, 1 / rate / args.calls))
        count = min(EVENTS, len(events)) * args.calls
        for name, process, spent in zip(("node", "broker"), (node, broker), before, strict=True):
            print(f"{name}: {1e6 * (sum(process.cpu_times()[:2]) - spent) / count:.0f} us an event")
        print(f"a call has {rate:.2f} events a second")
    finally:
        node.kill()
        broker.kill()


if __name__ == "__main__":
    main()
