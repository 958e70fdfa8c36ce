"""The FastAPI application."""

import logging
import os
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlencode

from anyio import CapacityLimiter
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from sqlalchemy.exc import OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sync.errors import AccessError, NotFoundError, SyncError, TooLargeError
from sync.server import alerts, api, case_pages, login_pages, tool_pages
from sync.server.centre import Centre
from sync.server.rendering import NotLoggedInError, page

DATABASE, WEBHOOK = "RETRIAGE_DATABASE_URL", "RETRIAGE_WEBHOOK_URL"
POLICY = "default-src 'none'; style-src 'self'; img-src 'self' data:; "
POLICY += "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
PAGE_HEADERS = [
    (b"content-security-policy", POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]
API_HEADERS = [(b"x-retriage", b"1")]

log = logging.getLogger(__name__)


def create_app(centre: Centre, webhook: str | None = None) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.device_turns, stop = CapacityLimiter(api.AT_ONCE), threading.Event()
        if webhook:
            threading.Thread(target=alerts.watch, args=(centre, webhook, stop), daemon=True).start()
        yield
        stop.set()
        if app.state.analyst:
            app.state.analyst.close()

    app = FastAPI(lifespan=lifespan, openapi_url=None)  # its documentation pages load from a CDN
    app.state.centre, app.state.analyst = centre, None
    for module in (api, login_pages, case_pages, tool_pages):
        app.include_router(module.router)
    app.mount("/static", StaticFiles(packages=[("sync.server", "static")]))
    for failure in (
        SyncError,
        HTTPException,
        RequestValidationError,
        ClientDisconnect,
        OperationalError,
        PoolTimeoutError,
    ):
        app.add_exception_handler(failure, _explain)
    app.add_exception_handler(NotLoggedInError, _to_login)
    return Headers(app)


def from_environment() -> ASGIApp:
    """For each of uvicorn's workers."""
    return create_app(Centre(os.environ[DATABASE]), os.environ.get(WEBHOOK))


class Headers:
    """Outside the application, so that its answer to a crash has them too."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                extra = API_HEADERS if _is_api(scope) else PAGE_HEADERS
                if message["status"] == 500:  # uvicorn hangs up after a crash, under the device's next request
                    extra = [*extra, (b"connection", b"close")]
                message["headers"] = [*message.get("headers", ()), *extra]
            await send(message)

        await self._app(scope, receive, send_with_headers)


def _is_api(scope: Scope) -> bool:
    return str(scope["path"]).startswith("/v1/")


async def _explain(request: Request, error: Exception) -> Response:
    """Never echoes what was sent."""
    if isinstance(error, SyncError):
        statuses = {AccessError: 401 if _is_api(request.scope) else 403, NotFoundError: 404, TooLargeError: 413}
        status, message = statuses.get(type(error), 400), str(error)
    elif isinstance(error, OperationalError | PoolTimeoutError):
        log.error("The database is not answering: %s", error)
        status, message = 503, "The centre's database is not answering. Try again shortly."
    else:
        status = error.status_code if isinstance(error, HTTPException) else 404
        message = "There is no such page." if status == 404 else "The centre could not read that request."
    if _is_api(request.scope):
        return PlainTextResponse(message, status)
    return page("error", getattr(request.state, "session", None), status, error=message)


async def _to_login(request: Request, error: Exception) -> Response:
    path = request.scope["path"]
    return RedirectResponse("/login" + (f"?{urlencode({'next': path})}" if path not in ("/", "/logout") else ""), 303)
