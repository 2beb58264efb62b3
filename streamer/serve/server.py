"""Put the routes on a port, and take everything down in an order that loses nothing."""

import logging
import os
import re
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import prometheus_client
from aiohttp import web
from aiohttp.typedefs import Handler

from streamer.errors import InputError, NetworkError, StreamerError
from streamer.serve import metrics
from streamer.serve.admission import Admission
from streamer.serve.auth import check_access
from streamer.serve.engine.scheduler import Engine
from streamer.serve.ingest.routes import IngestRoutes
from streamer.serve.outlets.hub import Hub
from streamer.serve.outlets.startup import outlets
from streamer.serve.settings import Settings
from streamer.serve.sockets import CLOSE_TIMEOUT_S
from streamer.serve.web.events_route import EventsRoute
from streamer.serve.web.pages import add_dashboard
from streamer.tracker import Tracker

log = logging.getLogger(__name__)
# aiohttp would log a malformed request as it came, token and all.
_quiet = logging.getLogger(f"{__name__}.http")
_quiet.disabled = True


@dataclass(frozen=True)
class Server:
    hub: Hub
    engine: Engine
    url: str

    @property
    def dashboard(self) -> str:
        return self.url.replace("ws", "http", 1) + "/"


@asynccontextmanager
async def serving(settings: Settings, tracker: Tracker) -> AsyncIterator[Server]:
    hub = Hub()
    engine, link = Engine(hub, tracker.whisper), None
    # The stack unwinds from the bottom: calls end, subscribers hear of it, then the broker does.
    async with AsyncExitStack() as stack:
        history = await stack.enter_async_context(outlets(hub, settings, lambda: link))
        admission = Admission(tracker, hub, engine, settings)
        app, ingest = _application(admission, hub), IngestRoutes(admission, hub)
        ingest.add_to(app)
        add_dashboard(app, admission, hub, history)
        runner = web.AppRunner(
            app, access_log=None, logger=_quiet, shutdown_timeout=CLOSE_TIMEOUT_S / 2
        )
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        stack.push_async_callback(hub.close, CLOSE_TIMEOUT_S)
        await stack.enter_async_context(engine.running())
        await stack.enter_async_context(ingest.listening())
        server = Server(hub, engine, await _listen(runner, settings))
        link = re.sub(r"//(0\.0\.0\.0|\[::\]):", f"//{socket.gethostname()}:", server.dashboard)
        yield server


def _application(admission: Admission, hub: Hub) -> web.Application:
    settings, engine = admission.settings, admission.engine

    async def health(_: web.Request) -> web.Response:
        state = engine.state(admission.max_calls)
        return web.json_response({"status": state}, status=200 if state == "ok" else 503)

    async def prometheus(request: web.Request) -> web.Response:
        check_access(request, settings, "watch", None)
        body = prometheus_client.generate_latest(metrics.REGISTRY)
        return web.Response(
            body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        )

    app = web.Application(middlewares=[_explain_errors])
    app.router.add_get("/healthz", health)
    app.router.add_get("/metrics", prometheus)
    app.router.add_get("/v1/events", EventsRoute(hub, settings).handle)
    return app


@web.middleware
async def _explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except StreamerError as error:
        raise web.HTTPBadRequest(text=str(error)) from None
    except (web.HTTPException, ConnectionError):
        raise
    except Exception:
        log.exception("a request to %r failed", request.path)
        raise


async def _listen(runner: web.AppRunner, settings: Settings) -> str:
    tls = None
    if settings.tls_cert:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            tls.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
        except OSError:
            raise InputError(
                "--tls-cert and --tls-key must be a PEM certificate and its unencrypted key"
            ) from None
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    try:
        await web.TCPSite(
            runner, settings.host, settings.port, ssl_context=tls, backlog=1024
        ).start()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
        raise NetworkError(
            f"cannot listen on {host}:{settings.port}: {reason.lower()}; see --host and --port"
        ) from None
    return f"{'wss' if tls else 'ws'}://{host}:{runner.addresses[0][1]}"
