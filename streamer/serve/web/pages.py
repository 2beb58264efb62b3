"""The dashboard's files, and what it needs to know of the server."""

from functools import partial

from aiohttp import web

from streamer.serve.admission import Admission
from streamer.serve.auth import check_access
from streamer.serve.outlets.hub import Hub
from streamer.serve.web.alert_routes import AlertRoutes
from streamer.serve.web.history_routes import HistoryRoutes
from streamer.serve.web.recording_route import RecordingRoute
from streamer.serve.web.requests import PRIVATE_HEADERS
from streamer.storage.history import History
from streamer.storage.report import DASHBOARD, chart_library

_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_FILE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; media-src blob:; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
    # The files are only code, and the widget's are loaded as modules by other origins.
    "Access-Control-Allow-Origin": "*",
}


def add_dashboard(
    app: web.Application, admission: Admission, hub: Hub, history: History | None
) -> None:
    settings, words = admission.settings, admission.engine.words

    async def info(request: web.Request) -> web.Response:
        check_access(request, settings, "watch", None)
        about = {
            "history": bool(history),
            "tokens": settings.has_tokens,
            "words": words.state,
            "recording_url": settings.recording_url,
        }
        return web.json_response(about, headers=PRIVATE_HEADERS)

    files = {
        f"/{p.name}": (p.read_bytes(), _TYPES.get(p.suffix, "text/plain"))
        for p in DASHBOARD.iterdir()
    }
    files |= {"/": files["/index.html"], "/chart.js": (chart_library().encode(), _TYPES[".js"])}
    for path, (body, kind) in files.items():
        app.router.add_get(path, partial(_send_file, body, kind))
    app.router.add_get("/v1/info", info)
    app.router.add_get("/v1/recording", RecordingRoute(admission).handle)
    app.router.add_post("/v1/alerts", AlertRoutes(hub.alerts, history, settings).act)
    if history:
        HistoryRoutes(history, settings).add_to(app)


async def _send_file(body: bytes, kind: str, _: web.Request) -> web.Response:
    return web.Response(body=body, content_type=kind, charset="utf-8", headers=_FILE_HEADERS)
