"""Real browsers, a relay that can stall, and scripted calls for them to show."""

import asyncio
import functools
import http.server
import itertools
import json
import re
import shutil
import threading
from contextlib import asynccontextmanager, closing, suppress
from urllib.parse import urlsplit

import pytest
import soundfile
from playwright.async_api import async_playwright, expect
from support import RATE, ROOT, make_turn, program
from websockets.asyncio.client import connect

from streamer.events import Alert, CallEnd, CallStart, Party
from streamer.storage.summary import SummaryBuilder

MARKUP = "<img src=x onerror=document.title=1></script><b>&amp;"
SEND, WATCH = "s" * 40, "w" * 40
expect.set_options(timeout=20_000)


@pytest.fixture
async def page(speech, tmp_path):
    soundfile.write(tmp_path / "room.wav", speech, RATE)
    flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={tmp_path / 'room.wav'}",
    ]
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program("chromium"), args=flags)
        page, faults, hosts = await (await browser.new_context()).new_page(), [], set()
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on(
            "console", lambda note: "Content Security" in note.text and faults.append(note.text)
        )
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        yield page
        await browser.close()
    assert faults == []
    assert hosts <= {"127.0.0.1", None}


@pytest.fixture
def other_origin(tmp_path):
    folder = shutil.copytree(ROOT / "examples", tmp_path / "site")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


def scripted(server, tracker, name, label, alert=False):
    """A live call whose customer has spoken once."""
    call = tracker.open_call(8000, 2, call=name, roles="customer,agent")
    server.hub.publish(
        [*call.start(), make_turn(1, "A", 0, 5, label, call=name, seq=2, role="customer")]
    )
    if alert:
        who = {"speaker": "A", "role": "customer", "turns": [1], "time": 5}
        server.hub.publish(
            [Alert(call=name, seq=3, rule=MARKUP, kind="emotion", state="raised", **who)]
        )


class Script:
    """A phone call whose events a test makes one at a time. `hub` gets them, if there is one."""

    def __init__(self, hub, call, **metadata):
        self.hub, self.call, self.events, self.turns = hub, call, [], 0
        self._summary = SummaryBuilder()
        parties = [Party(0, "A", "customer", True), Party(1, "B", "agent", False)]
        labels = ["neutral", "happy", "sad", "angry"]
        self._add(
            CallStart, rate=8000, parties=parties, model="m", labels=labels, metadata=metadata
        )

    def say(self, label, text=None, times=1, **more):
        """The customer's turns, of 2 s each; with no label, the agent's."""
        speaker, role = ("A", "customer") if label else ("B", "agent")
        for _ in range(times):
            self.turns += 1
            turn = self.turns, speaker, 2 * self.turns - 2, 2 * self.turns, label
            self._add(functools.partial(make_turn, *turn), role=role, text=text, **more)
        return self

    def alert(self, state="raised", rule="sustained anger"):
        about = {"speaker": "A", "role": "customer", "turns": [self.turns], "time": 2 * self.turns}
        return self._add(Alert, rule=rule, kind="emotion", state=state, **about)

    def end(self):
        return self._add(CallEnd, summary=self._summary.summary())

    def _add(self, kind, /, **fields):
        self.events.append(event := kind(call=self.call, seq=len(self.events) + 1, **fields))
        self._summary.add(event)
        if self.hub:
            self.hub.publish([event])
        return self


class Relay:
    """A TCP relay in front of a server. While stalled it forwards nothing, and closes nothing."""

    def __init__(self, server):
        self.server, self.dashboard = server, None
        self._flowing, self._tasks = asyncio.Event(), set()
        self._flowing.set()

    def stall(self):
        self._flowing.clear()

    def cut(self):
        """Close every connection, and stall new ones."""
        self.stall()
        for task in self._tasks:
            task.cancel()

    def resume(self):
        self._flowing.set()

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.dashboard = f"http://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}/"
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        self.cut()
        await asyncio.gather(*self._tasks)

    async def _accept(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        with closing(writer), suppress(OSError, asyncio.CancelledError):
            await self._flowing.wait()
            back, onward = await asyncio.open_connection(
                "127.0.0.1", urlsplit(self.server.url).port
            )
            await asyncio.gather(self._copy(reader, onward), self._copy(back, writer))

    async def _copy(self, reader, writer):
        with closing(writer), suppress(OSError):
            while data := await reader.read(1 << 16):
                await self._flowing.wait()
                writer.write(data)
                await writer.drain()


class Firefox:
    """`goto` and `evaluate` over WebDriver BiDi, since Playwright drives only its own builds."""

    def __init__(self, socket):
        self._socket, self._ids, self._tab = socket, itertools.count(), None

    async def open_tab(self):
        await self._command("session.new", capabilities={})
        self._tab = (await self._command("browsingContext.create", type="tab"))["context"]

    async def goto(self, url):
        await self._command("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    async def evaluate(self, expression):
        options = {"target": {"context": self._tab}, "awaitPromise": True}
        answer = await self._command("script.evaluate", expression=expression, **options)
        assert answer["type"] == "success", answer
        return answer["result"].get("value")

    async def _command(self, method, **params):
        await self._socket.send(
            json.dumps({"id": next(self._ids), "method": method, "params": params})
        )
        answer = json.loads(await self._socket.recv())
        assert answer["type"] == "success", answer
        return answer["result"]


@asynccontextmanager
async def firefox(profile):
    flags = "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"
    profile.mkdir()
    with (log := profile / "log").open("w") as output:
        process = await asyncio.create_subprocess_exec(
            program("firefox-esr"), *flags, stdout=output, stderr=output
        )
    try:
        async with asyncio.timeout(120):
            while not (address := re.search(r"ws://\S+(?=\n)", log.read_text())):
                await asyncio.sleep(0.1)
        async with connect(f"{address[0]}/session", proxy=None) as socket:
            await (browser := Firefox(socket)).open_tab()
            yield browser
    finally:
        process.terminate()
        await process.wait()


async def shows(page, expression, text, seconds=20):
    """Wait until a script's value has this text, in either browser."""
    value = None
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while text not in (value := await page.evaluate(expression) or ""):
                await asyncio.sleep(0.05)
    assert text in (value or "")
