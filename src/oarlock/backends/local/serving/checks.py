"""Decide which of a service's own settings this machine can honour, and which port it gets."""

import socket
from collections.abc import Mapping, Sequence

from oarlock.backends.local.machine import LOOPBACK
from oarlock.backends.local.machine.free_ports import reserve_ports
from oarlock.backends.local.serving.folder import Record
from oarlock.backends.local.serving.readiness import is_plain_http
from oarlock.core.errors import InvalidJobError
from oarlock.core.text import Notify, join_words
from oarlock.job.serving_plan import PORT_VARIABLE, ServicePlan
from oarlock.job.serving_status import GRPC, METRICS, RESTFUL, Endpoint

_MAX_REPLICAS = 64
_FIELDS = {RESTFUL: "restful_port", GRPC: "port", METRICS: "metrics_port"}


def check_service(plan: ServicePlan, notify: Notify) -> None:
    service = plan.service
    if plan.resource:
        raise InvalidJobError(
            ("kind",), f"{plan.resource.operator} runs such a service, in a cluster. Add --on kubernetes."
        )
    if service.expose_service:
        raise InvalidJobError(("expose_service",), "needs a cluster. A local service listens on loopback only.")
    for field in (field for field in ("temp_dirs", "subpaths") if getattr(service, field)):
        raise InvalidJobError((field,), "needs a cluster, since a local run cannot mount anything. Leave it out.")
    check_replicas(plan.replicas, follows_port=plan.follows_port)
    probe = plan.probes.get("readinessProbe", {})
    given = {"enable_istio": service.enable_istio, "max_surge": service.max_surge}
    unused = [*(field for field, value in given.items() if value), *(plan.probes.keys() - {"readinessProbe"})]
    unused += [] if is_plain_http(probe) or "tcpSocket" in probe else ["readinessProbe (an open port stands in)"]
    if unused:
        notify(f"A local run does not use the service's {join_words(sorted(unused))}.")


def check_replicas(replicas: int, *, follows_port: bool) -> None:
    if replicas > _MAX_REPLICAS:
        raise InvalidJobError(("replicas",), f"{replicas:,} is too many: one machine runs {_MAX_REPLICAS} at most.")
    if replicas > 1 and not follows_port:
        problem = (
            f"{replicas} cannot share a port here. Give one port, and have the command listen on ${PORT_VARIABLE}."
        )
        raise InvalidJobError(("replicas",), problem)


def choose_endpoints(plan: ServicePlan, others: Sequence[Record], freed: set[int], notify: Notify) -> list[Endpoint]:
    """`others` are the services that stay, and `freed` are the ports of those that the new one replaces."""
    holders = {endpoint.port: each for each in others for endpoint in each.endpoints}
    first, service = plan.endpoints[0], plan.service
    is_versions = first.port in holders and holders[first.port].name == plan.name
    if not plan.follows_port or ((service.restful_port or service.port) and not is_versions):
        for endpoint in (each for each in plan.endpoints if each.port not in freed):
            _check_free(endpoint, holders)
        return plan.endpoints
    port = min(freed) if len(freed) == 1 else free_port(holders)  # A replacement keeps the address.
    if service.restful_port or service.port:
        notify(f"Another version of {plan.name} has port {first.port} on this machine, so this one gets {port}.")
    return [Endpoint(first.name, port)]


def free_port(taken: Mapping[int, object]) -> int:
    with reserve_ports(
        len(taken) + 1
    ) as ports:  # A service that is stopped has its port, though nothing listens there.
        return next(port for port in ports if port not in taken)


def _check_free(endpoint: Endpoint, holders: Mapping[int, Record]) -> None:
    field, port = (_FIELDS[endpoint.name],), endpoint.port
    if port in holders:
        raise InvalidJobError(field, f"{port} is the port of {holders[port].title} on this machine. Give another.")
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0]
        raise InvalidJobError(field, f"{port} cannot be listened on: {reason}. Give another.") from None
