"""`POST /v1/alerts`: take an alert, add a note to it, or close it."""

import asyncio
import time
import uuid
from typing import Annotated

import msgspec
from aiohttp import web

from streamer.errors import HistoryError, InputError
from streamer.serve.auth import check_access
from streamer.serve.outlets.alert_feed import AlertFeed
from streamer.serve.settings import Settings
from streamer.serve.web.requests import PRIVATE_HEADERS, json_answer
from streamer.storage.alerts import Action, ActionKind, AlertKey, AlertStatus
from streamer.storage.history import History
from streamer.storage.search import Search
from streamer.storage.stored_alerts import alerts_of

MAX_ACTIONS = 100  # on one alert
_ORDER_STEP_S = 0.001


class _Request(msgspec.Struct, forbid_unknown_fields=True):
    call: str
    started: float
    seq: int
    action: ActionKind
    by: Annotated[str, msgspec.Meta(max_length=60, pattern=r"\S")]
    text: Annotated[str, msgspec.Meta(max_length=500)] = ""


class AlertRoutes:
    def __init__(self, feed: AlertFeed, history: History | None, settings: Settings) -> None:
        self._feed, self._history, self._settings = feed, history, settings

    async def act(self, request: web.Request) -> web.Response:
        check_access(request, self._settings, "watch", None)
        try:
            asked = msgspec.json.decode(await request.read(), type=_Request)
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise InputError(f"the action is not valid: {error}") from None
        key = AlertKey(asked.call, asked.started, asked.seq)
        stored = None if self._feed.find(key) else await asyncio.to_thread(self._stored, key)
        # Nothing waits from here on, so of two who take an alert at once, one is refused.
        if not (status := self._feed.find(key) or stored):
            raise web.HTTPNotFound(text="the server no longer has this alert")
        status = status.with_actions([_action(asked, status)])
        self._feed.act(status)
        return json_answer(status, PRIVATE_HEADERS)

    def _stored(self, key: AlertKey) -> AlertStatus | None:
        if not self._history:
            return None
        try:
            ids = self._history.find(Search(call=key.call, started=key.started))
            statuses = alerts_of(self._history.database, ids[0]) if ids else []
        except HistoryError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None
        return next((status for status in statuses if status.key == key), None)


def _action(asked: _Request, status: AlertStatus) -> Action:
    by, text = asked.by.strip(), asked.text.strip()
    if asked.action == "note" and not text:
        raise InputError("a note needs text")
    if asked.action == "take" and status.taken_by not in (None, by):
        raise web.HTTPConflict(text=f"{status.taken_by} has taken it already")
    if len(status.actions) >= MAX_ACTIONS:
        raise InputError(f"an alert takes at most {MAX_ACTIONS} actions")
    # It follows the actions that it has seen, even if another node's clock is ahead.
    at = max([time.time(), *(each.at + _ORDER_STEP_S for each in status.actions)])
    return Action(at, uuid.uuid4().hex[:12], asked.action, by, text)
