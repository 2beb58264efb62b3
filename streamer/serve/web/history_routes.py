"""The HTTP routes for stored calls and their corrections."""

import asyncio
from functools import partial

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from streamer.errors import HistoryError, InputError
from streamer.serve.auth import check_access
from streamer.serve.settings import Settings
from streamer.serve.sockets import read_number, read_query
from streamer.serve.web.requests import PRIVATE_HEADERS, read_time
from streamer.storage.export import FORMATS, export, export_corrections
from streamer.storage.history import History
from streamer.tables import label_name

MAX_LABEL = 60
PAGE_SIZE = 100  # stored calls in one answer
_CALL = r"/v1/history/{id:\d{1,18}}"


class HistoryRoutes:
    def __init__(self, history: History, settings: Settings) -> None:
        self._history, self._settings = history, settings

    def add_to(self, app: web.Application) -> None:
        for route, path, handler in (
            (web.get, "/v1/history", self._list_calls),
            (web.get, _CALL, self._export_call),
            (web.get, _CALL + "/about", self._about),
            (web.get, _CALL + "/hindsight", self._hindsight),
            (web.get, _CALL + "/corrections", self._corrections),
            (web.put, _CALL + r"/corrections/{turn:\d{1,18}}", self._correct),
            (web.get, "/v1/corrections", self._export_corrections),
        ):
            app.add_routes([route(path, partial(self._handle, handler))])

    async def _handle(self, handler: Handler, request: web.Request) -> web.StreamResponse:
        """Every route needs the watch token, and no answer may be cached."""
        check_access(request, self._settings, "watch", None)
        try:
            response = await handler(request)
        except HistoryError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None
        response.headers.update(PRIVATE_HEADERS)
        return response

    async def _list_calls(self, request: web.Request) -> web.Response:
        query = read_query(request, ("call", "started", "containing", "before"))
        calls = await asyncio.to_thread(
            self._history.calls,
            name=query.get("call"),
            started=read_time(query, "started"),
            containing=query.get("containing", ""),
            before=read_number(query, "before"),
            most=PAGE_SIZE,
        )
        return web.Response(body=msgspec.json.encode(calls), content_type="application/json")

    async def _export_call(self, request: web.Request) -> web.Response:
        form = read_query(request, ("format",)).get("format", "jsonl")
        if form not in FORMATS:
            raise InputError(f"format must be one of {', '.join(FORMATS)}")
        if not await asyncio.to_thread(self._history.call, call_id := _call_id(request)):
            raise web.HTTPNotFound(text="there is no such stored call")
        text = await asyncio.to_thread("".join, export(self._history, [call_id], form))
        return web.Response(text=text, content_type=FORMATS[form])

    async def _about(self, request: web.Request) -> web.Response:
        if not (call := await asyncio.to_thread(self._history.call, _call_id(request))):
            raise web.HTTPNotFound(text="there is no such stored call")
        return web.Response(body=msgspec.json.encode(call), content_type="application/json")

    async def _hindsight(self, request: web.Request) -> web.Response:
        event = await asyncio.to_thread(self._history.hindsight, _call_id(request))
        return web.json_response(text=event or "null")

    async def _corrections(self, request: web.Request) -> web.Response:
        found = await asyncio.to_thread(self._history.corrections, call_id := _call_id(request))
        return web.json_response(found.get(call_id, {}))

    async def _correct(self, request: web.Request) -> web.Response:
        label = label_name(read_query(request, ("label",)).get("label", ""))
        if len(label) > MAX_LABEL or not label.isprintable():
            raise InputError(f"a label has at most {MAX_LABEL} printable characters")
        turn = int(request.match_info["turn"])
        if not await asyncio.to_thread(self._history.correct, _call_id(request), turn, label):
            raise web.HTTPNotFound(text="there is no such scored turn")
        return web.json_response(label)

    async def _export_corrections(self, _: web.Request) -> web.Response:
        text = await asyncio.to_thread("".join, export_corrections(self._history))
        return web.Response(text=text, content_type=FORMATS["csv"])


def _call_id(request: web.Request) -> int:
    return int(request.match_info["id"])
