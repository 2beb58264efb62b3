"""What another node's event costs a node and the broker. It needs mosquitto.

    python benchmarks/cluster.py RECORDING [--calls 250]

This process plays a node: it publishes the recording's events as many calls, one event at a time.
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
from streamer.serve.cluster import clustering
from streamer.serve.hub import Hub
from streamer.serve.settings import Settings


def record(path: Path) -> tuple[list[Event], float]:
    audio, rate = read_audio(path)
    call, events = Tracker("open").open_call(rate, 2, roles="customer,agent"), []
    for event in call.push(audio):
        events.append(event)
        if event.type == "turn":
            events.append(SummarySoFar(call=call.id, summary=call.summary()))
    return events, len(audio) / rate


async def publish(url: str, events: list[Event], calls: int) -> None:
    hub = Hub()
    async with clustering(hub, Settings(mqtt=url, cluster="benchmark")):
        await asyncio.sleep(1)
        for event in events:
            for number in range(calls):
                hub.publish([replace(event, call=f"call-{number}")])
                for _ in range(6):  # enough for it to be sent alone, as on a node that is not busy
                    await asyncio.sleep(0)
        await asyncio.sleep(2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--calls", type=int, default=250)
    args = parser.parse_args()
    events, seconds = record(args.recording)
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"mqtt://127.0.0.1:{(port := free.getsockname()[1])}"
    mosquitto = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
    serve = ["-m", "streamer", "serve", "--port", "0", "--mqtt", url, "--cluster", "benchmark"]
    broker = psutil.Popen([mosquitto, "-p", str(port)], stderr=subprocess.DEVNULL)
    node = psutil.Popen([sys.executable, *serve], stderr=subprocess.PIPE)
    try:
        node.stderr.readline()
        time.sleep(1)
        before, idle = [sum(p.cpu_times()[:2]) for p in (node, broker)], node.memory_info().rss
        asyncio.run(publish(url, events, args.calls))
        count = len(events) * args.calls
        for name, process, spent in zip(("node", "broker"), (node, broker), before, strict=True):
            print(f"{name}: {1e6 * (sum(process.cpu_times()[:2]) - spent) / count:.0f} us an event")
        each = (node.memory_info().rss - idle) / args.calls / 1e3
        print(f"{len(events) / seconds:.2f} events a second; {each:.0f} kB for {seconds:.0f} s")
    finally:
        node.kill()
        broker.kill()


if __name__ == "__main__":
    main()
