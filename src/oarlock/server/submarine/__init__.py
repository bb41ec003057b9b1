"""This package has Apache Submarine's routes, with a file for each thing that they are about."""

from oarlock.server.context import ServerContext
from oarlock.server.routing import Router
from oarlock.server.submarine import artifacts, experiments, models, notebooks, serving, stored
from oarlock.server.submarine.envelope import error_response, respond

__all__ = ["PREFIX", "error_response", "respond", "route"]

PREFIX = "/api/v1"
route = Router()


@route("GET /experiment/ping")
@route("GET /registered-model/ping")
@route("GET /model-version/ping")
@route("GET /serve/ping")
@route("GET /notebook/ping")
def ping(context: ServerContext) -> str:
    return "Pong"


# These come second, so that `ping` is not taken for a name.
route.extend(each for part in (experiments, artifacts, stored, models, serving, notebooks) for each in part.route)
