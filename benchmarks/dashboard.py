"""The dashboard's longest task and its memory, in headless Chromium, with many live calls.

    python benchmarks/dashboard.py RECORDING [--calls 200] [--minutes 10]

The recording is tracked once. Its events are then published at their own pace by a real server, as
calls that each start at another place and are replaced when they end, so that the browser has the
processor to itself. It needs Chromium.
"""

import argparse
import asyncio
import itertools
import shutil
import time
from pathlib import Path

from msgspec.structs import replace
from playwright.async_api import async_playwright

from streamer import Event, Tracker
from streamer.audio.files import read_audio
from streamer.serve.server import Server, serving
from streamer.serve.settings import Settings

WATCH_TASKS = """
window.longTasks = [];
new PerformanceObserver((list) => longTasks.push(...list.getEntries().map((task) => task.duration)))
  .observe({ type: "longtask" });
"""


def timed_events(tracker: Tracker, path: Path) -> list[tuple[float, Event]]:
    audio, rate = read_audio(path)
    call, events = tracker.open_call(rate, audio.shape[1]), []
    for first in range(0, len(audio), rate // 10):
        events += [(first / rate, event) for event in call.push(audio[first : first + rate // 10])]
    return events + [(len(audio) / rate, event) for event in call.end()]


async def line(server: Server, events: list[tuple[float, Event]], number: int, done: float) -> None:
    began = time.monotonic() - done * events[-1][0]
    for count in itertools.count():
        for at, event in events:
            await asyncio.sleep(began + at - time.monotonic())
            server.hub.publish([replace(event, call=f"line {number}, call {count}")])
        began = time.monotonic()


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--calls", type=int, default=200)
    parser.add_argument("--minutes", type=int, default=10)
    args = parser.parse_args()
    tracker = Tracker()
    events = timed_events(tracker, args.recording)
    async with serving(Settings(port=0), tracker) as server, async_playwright() as playwright:
        lines = [
            asyncio.create_task(line(server, events, n, n / args.calls)) for n in range(args.calls)
        ]
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page(viewport={"width": 1920, "height": 1080})
        await page.add_init_script(WATCH_TASKS)
        await page.goto(server.dashboard)
        tools = await page.context.new_cdp_session(page)
        for minute in range(1, args.minutes + 1):
            await asyncio.sleep(60)
            longest = await page.evaluate("Math.max(0, ...longTasks.splice(0))")
            await tools.send("HeapProfiler.collectGarbage")
            heap = (await tools.send("Runtime.getHeapUsage"))["usedSize"] / 1e6
            nodes = (await tools.send("Memory.getDOMCounters"))["nodes"]
            cards = await page.evaluate("document.querySelectorAll('.card').length")
            task = f"{longest:.0f} ms" if longest else "under 50 ms"
            print(
                f"minute {minute}: {cards} cards, longest task {task}, {heap:.1f} MB, {nodes} DOM",
                flush=True,
            )
        for each in lines:
            each.cancel()
        await browser.close()


if __name__ == "__main__":
    asyncio.run(main())
