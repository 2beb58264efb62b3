"""The HTTP routes for stored calls: searches, trends, exports and corrections."""

import asyncio
from collections.abc import Iterator
from functools import partial
from itertools import islice

from aiohttp import web
from aiohttp.typedefs import Handler

from streamer.errors import HistoryError, InputError
from streamer.serve.auth import check_access
from streamer.serve.settings import Settings
from streamer.serve.sockets import read_number, read_query
from streamer.serve.web.requests import PRIVATE_HEADERS, json_answer, read_time
from streamer.storage.export import FORMATS, export, export_corrections
from streamer.storage.history import History, StoredCall
from streamer.storage.search import FILTERS, Search
from streamer.storage.stored_alerts import alerts_of
from streamer.storage.trends import choices, trends
from streamer.tables import label_name

MAX_LABEL = 60
PAGE_SIZE = 100  # stored calls in one answer
_LINES_AT_ONCE = 500  # of an export
_CALL = r"/v1/history/{id:\d{1,18}}"


class HistoryRoutes:
    def __init__(self, history: History, settings: Settings) -> None:
        self._history, self._settings = history, settings

    def add_to(self, app: web.Application) -> None:
        for route, path, handler in (
            (web.get, "/v1/history", self._list_calls),
            (web.get, "/v1/history/export", self._export_calls),
            (web.get, "/v1/history/trends", self._trends),
            (web.get, "/v1/history/choices", self._choices),
            (web.get, _CALL, self._export_call),
            (web.get, _CALL + "/about", self._about),
            (web.get, _CALL + "/alerts", self._alerts),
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
        query = read_query(request, (*FILTERS, "sort", "started", "before"))
        search, before = (
            Search.parse(query, read_time(query, "started")),
            read_number(query, "before"),
        )
        return json_answer(await asyncio.to_thread(self._history.calls, search, before, PAGE_SIZE))

    async def _trends(self, request: web.Request) -> web.Response:
        search = Search.parse(read_query(request, FILTERS))
        return json_answer(await asyncio.to_thread(trends, self._history.database, search))

    async def _choices(self, _: web.Request) -> web.Response:
        return json_answer(await asyncio.to_thread(choices, self._history.database))

    async def _export_calls(self, request: web.Request) -> web.StreamResponse:
        query = read_query(request, (*FILTERS, "sort", "format"))
        form, search = _format(query), Search.parse(query)
        ids = await asyncio.to_thread(self._history.find, search)
        return await _stream(request, export(self._history, ids, form, search.zone), form)

    async def _export_call(self, request: web.Request) -> web.StreamResponse:
        form, call = _format(read_query(request, ("format",))), await self._call(request)
        return await _stream(request, export(self._history, [call.id], form), form)

    async def _about(self, request: web.Request) -> web.Response:
        return json_answer(await self._call(request))

    async def _alerts(self, request: web.Request) -> web.Response:
        database = self._history.database
        return json_answer(await asyncio.to_thread(alerts_of, database, _call_id(request)))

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

    async def _export_corrections(self, request: web.Request) -> web.StreamResponse:
        ids = await asyncio.to_thread(
            self._history.find, Search.parse(read_query(request, FILTERS))
        )
        return await _stream(request, export_corrections(self._history, ids), "csv")

    async def _call(self, request: web.Request) -> StoredCall:
        if not (call := await asyncio.to_thread(self._history.call, _call_id(request))):
            raise web.HTTPNotFound(text="there is no such stored call")
        return call


def _call_id(request: web.Request) -> int:
    return int(request.match_info["id"])


def _format(query: dict[str, str]) -> str:
    if (form := query.get("format", "jsonl").lower()) not in FORMATS:
        raise InputError(f"format must be one of {', '.join(FORMATS)}")
    return form


async def _stream(request: web.Request, lines: Iterator[str], form: str) -> web.StreamResponse:
    """An export may be far larger than memory."""

    def read() -> bytes:
        return "".join(islice(lines, _LINES_AT_ONCE)).encode()

    piece = await asyncio.to_thread(read)
    response = web.StreamResponse(headers=PRIVATE_HEADERS)
    response.content_type, response.charset = FORMATS[form], "utf-8"
    await response.prepare(request)
    try:
        while piece:
            await response.write(piece)
            piece = await asyncio.to_thread(read)
    except HistoryError:
        if request.transport:  # too late for a status, and a part must not pass for the whole
            request.transport.abort()
    return response
