"""Define what a kind of service tells the planner."""

import time
from collections.abc import Iterable, Mapping
from typing import ClassVar

from msgspec.structs import replace

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.job.plan import Plan
from oarlock.job.serving import Service
from oarlock.job.serving_plan import ServicePlan
from oarlock.job.serving_status import SERVING_TYPES

LABEL_FIELDS = ("model_name", "model_version")
POD_FIELDS = ("replicas", "temp_dirs", "subpaths", "enable_istio", "expose_service", *LABEL_FIELDS)
ROLLOUT_FIELDS = ("readiness_probe", "liveness_probe", "startup_probe", "max_surge", "max_unavailable")
PYTHON = '"$(command -v python || command -v python3 || echo python)"'
"""This is shell text for the Python of the user's own environment or image."""


class ServerKind:
    """The planner calls the methods in the order in which they stand here."""

    name: ClassVar[str]
    summary: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    fields: ClassVar[tuple[str, ...]]
    """It takes these fields of `Service`, beside those that say which service it is, and `job`."""
    takes_command: ClassVar[bool] = True

    @property
    def serving_type(self) -> str:
        return SERVING_TYPES[self.name]

    def default_version(self) -> str:
        """As in Arena, this is the time, so that starting a name again adds a version."""
        return time.strftime("%Y%m%d%H%M")

    def with_defaults(self, service: Service) -> Service:
        """Check the service and fill in its ports and its image. The result is stored, and updates start from it."""
        return service

    def notices(self, service: Service) -> Iterable[str]:
        return ()

    def command(self, service: Service, model_path: str | None) -> str | None:
        """Return the shell text that a replica runs unless the user gives a command. None leaves it to the image."""
        return None

    def changed_flags(self, changes: Service) -> dict[str, object]:
        """Return the values of the command's flags that an update may change in a service that Arena deployed."""
        return {}

    def adjust_replica(self, service: Service, plan: Plan) -> Plan:
        return plan

    def finish(self, plan: ServicePlan, earlier_files: Mapping[str, bytes]) -> ServicePlan:
        """Add the kind's files and probes, or its resource. An update passes the files that are to be kept."""
        return plan


def with_values(service: Service, **defaults: object) -> Service:
    """Fill in those of the fields that the service leaves out."""
    return replace(service, **{field: value for field, value in defaults.items() if getattr(service, field) is None})


def with_image(service: Service, image: str) -> Service:
    return service if service.job.image else replace(service, job=replace(service.job, image=image))


def require(value: object, path: FieldPath, fix: str) -> None:
    if not value:
        raise InvalidJobError(path, f"is missing. {fix}")
