"""The one door by which every protocol opens a call."""

import asyncio
import time
from collections.abc import Mapping
from typing import TypeVar

from aiohttp import web

from streamer.errors import InputError
from streamer.events import from_json
from streamer.serve import metrics
from streamer.serve.engine.scheduler import Engine
from streamer.serve.outlets.hub import Hub
from streamer.serve.settings import Settings
from streamer.session.call import Call
from streamer.session.chat import Chat
from streamer.speakers.assignment import Roles
from streamer.tracker import Tracker
from streamer.words.masking import mask_value

Opened = TypeVar("Opened", Call, Chat)
_WILL_S = 1.0
_MAX_VALUE = 200


class Admission:
    """Hand its calls to the engine without waiting, so that no two take one place or one id."""

    def __init__(self, tracker: Tracker, hub: Hub, engine: Engine, settings: Settings) -> None:
        self._tracker, self._hub, self.engine, self.settings = tracker, hub, engine, settings

    def check_room(self) -> None:
        if (state := self.engine.state(self.settings.max_calls)) != "ok":
            metrics.refused_calls.labels(state).inc()
            held = len(self.engine.calls)
            text = f"the server is {state}, with {held} call(s); try another, or try later"
            raise web.HTTPServiceUnavailable(text=text, headers={"Retry-After": "5"})

    async def call(
        self,
        name: str | None,
        rate: int,
        channels: int,
        roles: str | Roles,
        attributes: Mapping[str, object],
        speakers: int | None = None,
    ) -> Call:
        if channels > self.settings.max_channels:
            raise InputError(f"{channels} channels; the limit is {self.settings.max_channels}")
        await self._check(name)
        return self._resume(
            self._tracker.open_call(
                rate,
                channels,
                call=name,
                roles=roles,
                speakers=speakers,
                metadata=self._choose(attributes),
            )
        )

    async def chat(self, name: str | None, roles: str, attributes: Mapping[str, object]) -> Chat:
        await self._check(name)
        return self._resume(
            self._tracker.open_chat(call=name, roles=roles, metadata=self._choose(attributes))
        )

    async def _check(self, name: str | None) -> None:
        # A sender whose node has died may be here before the broker has said so.
        deadline = time.monotonic() + _WILL_S
        while (log := self._hub.find(name or "")) and log.live:
            if log.node is None or time.monotonic() > deadline:
                raise web.HTTPConflict(text="a call with this id is already live")
            await asyncio.sleep(_WILL_S / 50)
        self.check_room()

    def _resume(self, call: Opened) -> Opened:
        if (log := self._hub.find(call.id)) and log.lost and log.recent:
            earlier = [from_json(message.text) for message in log.recent]
            call.resume(earlier, time.monotonic() - log.touched_at)
        return call

    def _choose(self, attributes: Mapping[str, object]) -> dict[str, str]:
        """Only the keys that the settings name, and never a phone number."""
        given = {key.lower(): value for key, value in attributes.items()}
        return {
            key: mask_value(str(value)[:_MAX_VALUE])
            for key in self.settings.metadata
            if isinstance(value := given.get(key.lower()), str | int) and value != ""
        }
