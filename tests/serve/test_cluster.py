"""Three real nodes behind a real HAProxy, with the shipped configuration, and a real Mosquitto."""

import asyncio
import json
import os
import signal
import subprocess
from collections import defaultdict
from contextlib import ExitStack, asynccontextmanager, suppress
from types import SimpleNamespace

import aiohttp
import numpy as np
import pytest
from support import (
    END,
    PHONE,
    ROOT,
    dial,
    fetch,
    free_port,
    of_type,
    program,
    read_all,
    read_to,
    refusal,
    send_call,
    started,
)
from websockets.exceptions import ConnectionClosed

SEND, WATCH = "s" * 32, "w" * 32
CALLS = 30


@asynccontextmanager
async def behind_haproxy(nodes):
    proxy = SimpleNamespace(url=f"ws://127.0.0.1:{free_port()}")
    places = {f"ERC_NODE_{n}": node.url[5:] for n, node in enumerate(nodes, 1)}
    places |= {"ERC_BIND": proxy.url[5:], "ERC_MAX_CONNECTIONS": "300"}
    command = [program("haproxy"), "-db", "-f", ROOT / "deploy" / "haproxy.cfg"]
    with subprocess.Popen(command, env=os.environ | places) as proxy.process:
        try:
            async with asyncio.timeout(20):
                while True:
                    with suppress(aiohttp.ClientError):
                        await fetch(proxy, "/healthz")
                        break
                    await asyncio.sleep(0.05)
            yield proxy
        finally:
            proxy.process.kill()


@pytest.fixture
async def cluster(broker):
    options = "serve", "--model", "open", "--mqtt", broker.url, "--cluster", "test"
    env = {"ERC_SEND_TOKEN": SEND, "ERC_WATCH_TOKEN": WATCH, "ERC_DRAIN_SECONDS": "200"}
    with ExitStack() as stack:
        nodes = [stack.enter_context(started(*options, env=env)) for _ in range(3)]
        async with behind_haproxy(nodes) as proxy:
            yield proxy, nodes


class Caller:
    """Sends the next part of a call when told to, and dials again if it was cut off."""

    def __init__(self, proxy, name):
        self.proxy, self.name, self.dials, self.heard = proxy, name, 0, []

    async def dial(self):
        query = f"call={self.name}&{PHONE}&roles=customer,agent&token={SEND}"
        self.socket = await dial(self.proxy, f"/v1/audio?{query}")
        self.dials += 1

    async def say(self, audio):
        """Return once a turn has come back."""
        try:
            await self.socket.send(audio.tobytes())
            self.heard += await read_to("turn", self.socket)
        except ConnectionClosed:
            await self.dial()
            await self.say(audio)

    async def end(self):
        await self.socket.send(END)
        self.heard += await read_all(self.socket)


async def held(node):
    text = (await fetch(node, f"/metrics?token={WATCH}"))[1]
    return int(float(next(line for line in text.split("\n") if line.startswith("erc_calls "))[10:]))


async def test_thirty_calls_outlive_a_killed_node_a_drained_one_and_the_broker(
    broker, cluster, phone_call
):
    proxy, (doomed, drained, last) = cluster
    sentence = np.pad(phone_call[5 * 8000 : 7 * 8000], ((0, 4000), (0, 0)))
    seen = defaultdict(list)

    async def collect(watcher):
        async for message in watcher:
            seen[(event := json.loads(message))["call"]].append(event)

    async def until(condition, seconds):
        async with asyncio.timeout(seconds):
            while not condition():
                await asyncio.sleep(0.02)

    def everyone(kind, times=1):
        return sum(len(of_type(kind, events)) >= times for events in seen.values()) == CALLS

    def lost():
        return {call for call in seen if any(e.get("lost") == "call" for e in seen[call])}

    async with dial(last, f"/v1/events?token={WATCH}") as watcher:
        collecting = asyncio.create_task(collect(watcher))
        callers = [Caller(proxy, f"call-{n}") for n in range(CALLS)]
        for caller in callers:
            await caller.dial()
        assert [await held(node) for node in (doomed, drained, last)] == [10, 10, 10]
        await asyncio.gather(*(caller.say(sentence) for caller in callers))
        await until(lambda: everyone("turn"), 30)

        doomed.kill()
        await until(lambda: len(lost()) == 10, 10)
        await asyncio.gather(*(caller.say(sentence) for caller in callers))
        assert {caller.name for caller in callers if caller.dials == 2} == lost()
        await until(lambda: everyone("turn", 2), 30)

        drained.send_signal(signal.SIGTERM)
        broker.kill()
        await asyncio.gather(*(caller.say(sentence) for caller in callers))
        broker.start()
        assert "draining" in (await fetch(drained, "/healthz"))[1]
        await until(lambda: everyone("turn", 3), 30)

        before = await held(drained)
        await (newcomer := Caller(proxy, "newcomer")).dial()
        assert await held(drained) == before > 0
        await asyncio.gather(*(caller.end() for caller in callers))
        await until(lambda: everyone("call_end"), 30)
        await newcomer.end()
        assert await asyncio.to_thread(drained.wait, 30) == 0
        collecting.cancel()

    for caller in callers:
        numbered = [event for event in seen[caller.name] if event["seq"]]
        assert [event["seq"] for event in numbered] == [*range(1, len(numbered) + 1)]
        assert all(event in numbered for event in caller.heard)
        assert len(of_type("gap", numbered)) == caller.dials - 1
        found = of_type("turn", numbered)
        assert [turn["turn"] for turn in found] == [*range(1, len(found) + 1)]
        assert sorted(turn["end"] for turn in found) == [turn["end"] for turn in found]


async def test_a_frozen_node_s_calls_are_lost_and_come_back_with_it(broker, serve, phone_call):
    here = await serve(mqtt=broker.url, cluster="test")
    with started("serve", "--mqtt", broker.url, "--cluster", "test") as node:
        async with (
            dial(here, "/v1/events") as watcher,
            dial(node, f"/v1/audio?call=c&{PHONE}") as call,
        ):
            seen = await read_to("call_start", watcher)
            assert (await refusal(here, f"/v1/audio?call=c&{PHONE}"))[0] == 409
            node.send_signal(signal.SIGSTOP)
            async with asyncio.timeout(10):
                assert (await read_to("gap", watcher))[-1]["lost"] == "call"
            node.send_signal(signal.SIGCONT)
            await call.send(phone_call.tobytes())
            await call.send(END)
            assert seen + await read_to("call_end", watcher) == await read_all(call)


async def test_nodes_publish_only_their_own_calls_and_ignore_other_clusters(
    broker, serve, phone_call
):
    await broker.watch()
    one, two = [await serve(mqtt=broker.url, cluster="test") for _ in range(2)]
    stranger = await serve(mqtt=broker.url, cluster="other")
    async with dial(two, "/v1/events?call=c&since=0") as watcher:
        sent = await send_call(one, phone_call.tobytes())
        assert await read_to("call_end", watcher) == sent
    assert stranger.hub.find("c") is None
    async with broker.watcher() as client:
        await asyncio.sleep(0.5)
        assert len(client.messages) == len(sent)


async def test_legs_that_connect_at_once_reach_one_node(serve):
    nodes = [await serve(send_token=SEND) for _ in range(3)]

    async def leg(query):
        socket = await dial(proxy, f"/v1/asterisk?{query}&token={SEND}")
        await socket.send("MEDIA_START format:ulaw")
        await socket.send(b"\xff" * 160)
        await (await socket.ping())
        return socket

    spellings = "call=17.{}&role=customer", "role=agent&Call=17.{}"
    async with behind_haproxy(nodes) as proxy:
        legs = await asyncio.gather(*(leg(q.format(n)) for n in range(60) for q in spellings))
        counts = [len(node.engine.calls) for node in nodes]
        await asyncio.gather(*(socket.close() for socket in legs))
    assert (sum(counts), min(counts) > 5) == (60, True)


async def test_a_call_outlives_the_signal_that_stops_haproxy_s_image(serve, phone_call):
    node = await serve(send_token=SEND)
    async with behind_haproxy([node] * 3) as proxy:
        await (caller := Caller(proxy, "c")).dial()
        proxy.process.send_signal(signal.SIGUSR1)
        with pytest.raises(aiohttp.ClientError):  # it has stopped listening
            for _ in range(1000):
                await fetch(proxy, "/healthz")
        await caller.say(phone_call)
        await caller.end()
        assert (caller.dials, caller.heard[-1]["type"]) == (1, "call_end")
        assert await asyncio.to_thread(proxy.process.wait, 20) == 0
