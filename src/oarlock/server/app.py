"""Serve the page and the routes, with `Guard` checking every request."""

import socket
from collections.abc import Sequence
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route, Router
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from oarlock.core.errors import OarlockError
from oarlock.server import api, model_api, routing, service_api, submarine, workflow_api
from oarlock.server.context import ServerContext
from oarlock.server.guard import Guard
from oarlock.server.notebook_links import NOTEBOOK_PATH

OWN_ROUTES = routing.Router([*api.route, *workflow_api.route, *model_api.route, *service_api.route])
_STATIC = Path(__file__).with_name("static")


def create_app(context: ServerContext, token: str) -> ASGIApp:
    description = OWN_ROUTES.openapi()
    routes = [
        Route("/", lambda _: FileResponse(_STATIC / "index.html")),
        Route("/openapi.json", lambda _: routing.respond(description)),
        Mount("/static", StaticFiles(directory=_STATIC)),
        Route(NOTEBOOK_PATH, lambda request: RedirectResponse(context.notebook_links.open(**request.path_params), 303)),
        *OWN_ROUTES.routes(context, routing.respond),
        Mount(submarine.PREFIX, Router(submarine.route.routes(context, submarine.respond), redirect_slashes=False)),
    ]
    app = Starlette(routes=routes, exception_handlers={OarlockError: _on_error, HTTPException: _on_error})
    app.router.redirect_slashes = False
    return Guard(app, token, _error_response)


def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until a signal arrives. No request is logged, since its path may hold the token."""
    config = uvicorn.Config(
        app,
        access_log=False,
        log_level="error",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=3,
    )
    uvicorn.Server(config).run([listener])


def _error_response(path: str, status: int, message: str, notices: Sequence[str] = ()) -> Response:
    if path == "/":  # Someone has opened an old link.
        return PlainTextResponse(message, status, {"WWW-Authenticate": "Bearer"})
    if path.startswith("/notebook/"):  # A browser shows this answer.
        response: Response = PlainTextResponse(message, status)
    elif path.startswith(submarine.PREFIX):
        response = submarine.error_response(status, message)
    else:
        response = routing.error_response(status, message, notices)
    response.headers.update({"WWW-Authenticate": "Bearer"} if status == 401 else {})
    return response


def _on_error(request: Request, error: Exception) -> Response:
    path = request.scope["path"]
    if isinstance(error, OarlockError):
        return _error_response(path, routing.http_status(error), str(error), getattr(error, "__notes__", ()))
    assert isinstance(error, HTTPException)
    response = _error_response(
        path, error.status_code, f"{error.detail}: there is no such route, or not for that method."
    )
    response.headers.update(error.headers or {})
    return response
