"""The dashboard's files, and the HTTP routes that it reads."""

import asyncio
from functools import partial

import msgspec
from aiohttp import web

from streamer.errors import InputError
from streamer.serve.auth import check_access
from streamer.serve.settings import Settings
from streamer.serve.sockets import read_number, read_query
from streamer.storage.export import FORMATS, export, export_corrections
from streamer.storage.history import History
from streamer.storage.report import DASHBOARD, chart_library
from streamer.tables import label_name

MAX_LABEL = 60
PAGE_SIZE = 100  # stored calls in one answer
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_FILE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
    # The files are only code, and the widget's are loaded as modules by other origins.
    "Access-Control-Allow-Origin": "*",
}
_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def add_dashboard(app: web.Application, settings: Settings, history: History | None) -> None:
    async def info(request: web.Request) -> web.Response:
        check_access(request, settings, "watch", None)
        about = {"history": bool(history), "tokens": settings.has_tokens}
        return web.json_response(about, headers=_PRIVATE)

    files = {
        f"/{p.name}": (p.read_bytes(), _TYPES.get(p.suffix, "text/plain"))
        for p in DASHBOARD.iterdir()
    }
    files |= {"/": files["/index.html"], "/chart.js": (chart_library().encode(), _TYPES[".js"])}
    for path, (body, kind) in files.items():
        app.router.add_get(path, partial(_send_file, body, kind))
    app.router.add_get("/v1/info", info)
    if history:
        app.router.add_get("/v1/history", partial(_list_calls, settings, history))
        app.router.add_get(r"/v1/history/{id:\d{1,18}}", partial(_export_call, settings, history))
        app.router.add_get(
            r"/v1/history/{id:\d{1,18}}/hindsight", partial(_hindsight, settings, history)
        )
        corrections = r"/v1/history/{id:\d{1,18}}/corrections"
        app.router.add_get(corrections, partial(_corrections, settings, history))
        app.router.add_put(corrections + r"/{turn:\d{1,18}}", partial(_correct, settings, history))
        app.router.add_get("/v1/corrections", partial(_export_corrections, settings, history))


async def _send_file(body: bytes, kind: str, _: web.Request) -> web.Response:
    return web.Response(body=body, content_type=kind, charset="utf-8", headers=_FILE_HEADERS)


async def _list_calls(settings: Settings, history: History, request: web.Request) -> web.Response:
    check_access(request, settings, "watch", None)
    query = read_query(request, ("containing", "before"))
    calls = await asyncio.to_thread(
        history.calls,
        containing=query.get("containing", ""),
        before=read_number(query, "before"),
        most=PAGE_SIZE,
    )
    return web.Response(
        body=msgspec.json.encode(calls), content_type="application/json", headers=_PRIVATE
    )


async def _export_call(settings: Settings, history: History, request: web.Request) -> web.Response:
    check_access(request, settings, "watch", None)
    form = read_query(request, ("format",)).get("format", "jsonl")
    if form not in FORMATS:
        raise InputError(f"format must be one of {', '.join(FORMATS)}")
    if not (events := await asyncio.to_thread(history.events, int(request.match_info["id"]))):
        raise web.HTTPNotFound(text="there is no such stored call")
    text = await asyncio.to_thread("".join, export(events, form))
    return web.Response(text=text, content_type=FORMATS[form], headers=_PRIVATE)


async def _hindsight(settings: Settings, history: History, request: web.Request) -> web.Response:
    check_access(request, settings, "watch", None)
    found = await asyncio.to_thread(history.events, int(request.match_info["id"]), hindsight=True)
    return web.json_response(text=found[0] if found else "null", headers=_PRIVATE)


async def _corrections(settings: Settings, history: History, request: web.Request) -> web.Response:
    check_access(request, settings, "watch", None)
    found = await asyncio.to_thread(history.corrections, call_id := int(request.match_info["id"]))
    return web.json_response(found.get(call_id, {}), headers=_PRIVATE)


async def _correct(settings: Settings, history: History, request: web.Request) -> web.Response:
    check_access(request, settings, "watch", None)
    label = label_name(read_query(request, ("label",)).get("label", ""))
    if len(label) > MAX_LABEL or not label.isprintable():
        raise InputError(f"a label has at most {MAX_LABEL} printable characters")
    call_id, turn = (int(request.match_info[key]) for key in ("id", "turn"))
    if not await asyncio.to_thread(history.correct, call_id, turn, label):
        raise web.HTTPNotFound(text="there is no such scored turn")
    return web.json_response(label, headers=_PRIVATE)


async def _export_corrections(
    settings: Settings, history: History, request: web.Request
) -> web.Response:
    check_access(request, settings, "watch", None)
    text = await asyncio.to_thread("".join, export_corrections(history))
    return web.Response(text=text, content_type=FORMATS["csv"], headers=_PRIVATE)
