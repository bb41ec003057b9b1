"""Oarlock's own model server, which runs in the user's environment or image."""

import shlex
from collections.abc import Mapping

from msgspec.structs import replace

from oarlock.core.errors import InvalidJobError
from oarlock.core.text import quote
from oarlock.core.values import parse_memory
from oarlock.frameworks.servers.base import PYTHON, ROLLOUT_FIELDS, ServerKind, require
from oarlock.job.paths import read_start
from oarlock.job.serving import Service
from oarlock.job.serving_plan import FILES_VARIABLE, HOST_VARIABLE, PORT_VARIABLE, ServicePlan

HANDLER = "handler.py"
_SERVER = "model-server.pyz"
_MAX_HANDLER = 200 * 1024


class ModelServing(ServerKind):
    name = "model"
    summary = "Serve a model over the Open Inference Protocol."
    fields = (
        "model",
        "model_path",
        "server",
        "replicas",
        "restful_port",
        "enable_istio",
        "expose_service",
        "temp_dirs",
        "subpaths",
        *ROLLOUT_FIELDS,
    )
    takes_command = False

    def default_version(self) -> str:
        return "v1"

    def with_defaults(self, service: Service) -> Service:
        has_model = service.model or service.model_path or service.server.handler
        require(has_model, ("model",), "Say which model it serves, like --model cancer@champion.")
        return service

    def command(self, service: Service, model_path: str | None) -> str:
        server = service.server
        given = {
            "name": service.name,
            "model": model_path,
            "model-version": service.model and service.model.rpartition(":")[2],
            "format": server.format and server.format.lower(),
            "max-batch": server.max_batch,
            "max-queue": server.max_queue,
            "max-body": server.max_body and parse_memory(server.max_body),
        }
        words = [shlex.quote(f"--{flag}={value}") for flag, value in given.items() if value]
        words += [f'--handler="${FILES_VARIABLE}/{HANDLER}"'] if server.handler else []
        words += [f'--host="${HOST_VARIABLE}"', f'--port="${PORT_VARIABLE}"']
        return " ".join([f'exec {PYTHON} "${FILES_VARIABLE}/{_SERVER}"', *words])

    def finish(self, plan: ServicePlan, earlier_files: Mapping[str, bytes]) -> ServicePlan:
        from oarlock.frameworks.server_bundle import model_server_bundle  # noqa: PLC0415 (only a start needs it)

        files = {_SERVER: model_server_bundle()}
        if handler := plan.service.server.handler:
            files[HANDLER] = earlier_files[HANDLER] if HANDLER in earlier_files else _read(handler)
        return replace(plan, files=files)


def _read(handler: str) -> bytes:
    content = read_start(handler, ("server", "handler"), _MAX_HANDLER + 1)
    if len(content) > _MAX_HANDLER:
        raise InvalidJobError(("server", "handler"), f"{quote(handler)} is over 200Ki. Have it import from --code.")
    return content
