"""Admission control: the one way by which every protocol opens a call or a chat."""

import asyncio
import time
from collections.abc import Mapping

from aiohttp import web

from streamer.audio.encodings import Encoding
from streamer.errors import InputError
from streamer.events import Event, from_json
from streamer.serve import metrics
from streamer.serve.engine.scheduler import Engine
from streamer.serve.engine.sessions import INBOX_S, LiveCall, LiveChat
from streamer.serve.outlets.hub import Hub
from streamer.serve.settings import MAX_CALLS_BY_VOICE, MAX_CALLS_WITH_WORDS, Settings
from streamer.session.call import Call
from streamer.session.chat import Chat
from streamer.speakers.roles import Roles, parse_roles
from streamer.speakers.spec import Defaults
from streamer.tracker import Tracker
from streamer.words.masking import mask_value

_LAST_WILL_S = 1.0  # how long the broker may take to say that a node has died
_MAX_VALUE = 200
_IDENTIFIERS = ("queue", "agent")  # metadata that names no customer, however many digits it has


class Admission:
    """Nothing waits between the checks and the opening, so no two take one place or one id."""

    def __init__(self, tracker: Tracker, hub: Hub, engine: Engine, settings: Settings) -> None:
        self._tracker, self._hub, self.engine, self.settings = tracker, hub, engine, settings
        roles = parse_roles(settings.roles) if settings.roles else ()
        self.defaults = Defaults(roles, settings.speakers)
        usual = MAX_CALLS_WITH_WORDS if tracker.whisper else MAX_CALLS_BY_VOICE
        self.max_calls = settings.max_calls or usual

    def check_room(self) -> None:
        if (state := self.engine.state(self.max_calls)) != "ok":
            metrics.refused_calls.labels(state).inc()
            held = len(self.engine.calls)
            text = f"the server is {state}, with {held} call(s); try another, or try later"
            raise web.HTTPServiceUnavailable(text=text, headers={"Retry-After": "5"})

    async def open_call(
        self,
        name: str | None,
        rate: int,
        channels: int,
        encoding: Encoding,
        *,
        roles: str | Roles,
        attributes: Mapping[str, object],
        speakers: int | None = None,
        separate: bool = False,
        defaults: Defaults | None = None,
        inbox_s: float = INBOX_S,
    ) -> LiveCall:
        """`roles` are those that the sender stated."""
        if channels > self.settings.max_channels:
            raise InputError(f"{channels} channels; the limit is {self.settings.max_channels}")
        await self._check(name)
        call = self._tracker.open_call(
            rate,
            channels,
            call=name,
            roles=roles,
            speakers=speakers,
            metadata=self._metadata(attributes),
            separate=separate,
            defaults=defaults or self.defaults,
        )
        return self.engine.open(call, encoding, inbox_s, self._restore(call))

    async def open_chat(
        self, name: str | None, roles: str, attributes: Mapping[str, object]
    ) -> LiveChat:
        await self._check(name)
        chat = self._tracker.open_chat(
            call=name, roles=roles, metadata=self._metadata(attributes), defaults=self.defaults
        )
        return self.engine.open_chat(chat, self._restore(chat))

    async def _check(self, name: str | None) -> None:
        # A sender whose node has died may be here before the broker has said so.
        deadline = time.monotonic() + _LAST_WILL_S
        while (here := name in self.engine.calls) or (
            (log := self._hub.find(name or "")) and log.live
        ):
            if here or time.monotonic() > deadline:
                raise web.HTTPConflict(text="a call with this id is already live")
            await asyncio.sleep(_LAST_WILL_S / 50)
        self.check_room()

    def _restore(self, call: Call | Chat) -> list[Event]:
        """Go on with a call whose node was lost, if this is one."""
        if not ((log := self._hub.find(call.id)) and log.lost and log.recent):
            return []
        # The present state has the parties of a call whose start is no longer among its events.
        kept = {each.seq: each.text for each in (*log.present(), *log.recent) if each.seq}
        earlier = [from_json(kept[seq]) for seq in sorted(kept)]
        return call.restore(earlier, time.monotonic() - log.touched_at)

    def _metadata(self, attributes: Mapping[str, object]) -> dict[str, str]:
        """Only the keys that the settings name."""
        given, metadata = {key.lower(): value for key, value in attributes.items()}, {}
        for key in self.settings.metadata:
            if isinstance(value := given.get(key.lower()), str | int) and value != "":
                # Masked before the last cut, which could leave a number too short to be known.
                text = str(value)[: 10 * _MAX_VALUE]
                text = text if key.lower() in _IDENTIFIERS else mask_value(text)
                metadata[key] = text[:_MAX_VALUE]
        return metadata
