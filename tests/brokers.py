"""A real Mosquitto, for tests to start and kill."""

import asyncio
import getpass
import json
import socket
import subprocess
from contextlib import suppress

import aiomqtt
from support import free_port, program, wait_until


class Broker:
    def __init__(self, folder):
        self.port, self.folder, self.process = free_port(), folder, None
        self.url = f"mqtt://127.0.0.1:{self.port}"

    def start(self, *more):
        # Saved at each change, so that the watcher's session outlives a kill.
        lines = [
            *(f"user {getpass.getuser()}", "per_listener_settings true", "persistence true"),
            *(
                f"persistence_location {self.folder}/",
                "autosave_on_changes true",
                "autosave_interval 1",
            ),
            *(f"listener {self.port} 127.0.0.1", "allow_anonymous true", *more),
        ]
        (self.folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        command = [program("mosquitto"), "-c", self.folder / "mosquitto.conf"]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        wait_until(self._answers)

    def _answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def kill(self):
        self.process.kill()
        self.process.wait()

    def watcher(self):
        return aiomqtt.Client("127.0.0.1", self.port, identifier="watcher", clean_session=False)

    async def watch(self):
        async with self.watcher() as client:
            await client.subscribe("erc/+/+", qos=1)
            await client.publish("saved", "now", qos=1, retain=True)

    async def collect(self):
        """A call's events, once each, and the topics that they came on."""
        events, topics = {}, set()
        async with asyncio.timeout(40), self.watcher() as client:
            async for message in client.messages:
                event = json.loads(message.payload)
                assert message.qos == 1
                events[event["seq"]] = event
                topics.add(message.topic.value)
                if event["type"] == "call_end":
                    break
        return list(events.values()), topics

    async def status_becomes(self, expected):
        async with asyncio.timeout(20), aiomqtt.Client("127.0.0.1", self.port) as client:
            await client.subscribe("erc/status")
            async for message in client.messages:
                if message.payload == expected:
                    break
        return message.retain
