"""A server of the user's own: a command, or an image's."""

from typing import ClassVar

from oarlock.frameworks.servers.base import POD_FIELDS, ROLLOUT_FIELDS, ServerKind, require
from oarlock.job.serving import Service


class Custom(ServerKind):
    name = "custom"
    summary = "Run a server of your own."
    fields: ClassVar[tuple[str, ...]] = ("model", "restful_port", "port", "metrics_port", *POD_FIELDS, *ROLLOUT_FIELDS)

    def with_defaults(self, service: Service) -> Service:
        require(
            service.restful_port or service.port, ("restful_port",), "Say where it listens, or give --port for gRPC."
        )
        return service
