"""Send a phone platform's messages to a server, and compare the turns with a file's."""

import asyncio
import json
from contextlib import suppress

import numpy as np
from framing import linear
from support import dial, hear, of_type, read_all, read_to
from websockets.exceptions import ConnectionClosed

from streamer import to_json

TOKEN = "t" * 32
LEGS = [f"/v1/asterisk?call=CA1&role={role}" for role in ("customer", "agent")]
SHORT = np.full((480, 2), 0x55, "u1")


def as_a_file(tracker, codes, roles="customer,agent"):
    events = hear(tracker, linear(codes), 8000, roles=roles)
    return comparable([json.loads(to_json(event)) for event in events])


def comparable(events):
    assert of_type("turn", events)
    return [turn | {"call": ""} for turn in of_type("turn", events)]


async def pour(server, path, messages, **details):
    """Give what the server said."""
    async with dial(server, path, **details) as socket:
        with suppress(ConnectionClosed):
            for message in messages:
                await socket.send(message)
        return await read_all(socket) if "audiohook" in path else []


async def watch(server, *senders):
    async with dial(server, "/v1/events") as watcher:
        return (await asyncio.gather(read_to("call_end", watcher), *senders))[0]
