"""Start, update and reach model servers. This is `Client.services`."""

import builtins
import http.client
import random
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import quote as quote_url
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from oarlock.backends.protocols import Connection
from oarlock.client.durations import Duration, seconds_of
from oarlock.client.serving.base import Hosted
from oarlock.client.serving.planning import ServicePlanner, anchored, with_changes
from oarlock.core.errors import BackendError, InvalidInputError, InvalidJobError
from oarlock.core.text import format_bytes, join_words, quote
from oarlock.frameworks.servers import find_kind
from oarlock.frameworks.servers.base import require
from oarlock.frameworks.servers.planning import check_fields
from oarlock.job.serving import Service
from oarlock.job.serving_plan import ServicePlan
from oarlock.job.serving_status import NOTEBOOK, ServiceStatus

_MAX_REPLY = 64 * 2**20
_RUN_BY_OPERATORS = ("kserve", "seldon", "kfserving")


class Reply(msgspec.Struct, frozen=True):
    """This is a service's answer to one HTTP request."""

    status: int
    content_type: str
    body: bytes


class Services(Hosted):
    """A service is replicas behind one address, which run until it is deleted."""

    _noun, _command = "service", "serve"

    def start(self, service: Service, *, replace: bool = False) -> ServiceStatus:
        """Check the service, start it and return at once.

        `replace` deletes the service of that name and version or, if no version is given, all of that name.
        """
        plan = self._plan(service, is_dry_run=False)
        return self._start(plan, replaces=replace and (service.version or True))

    def dry_run(self, service: Service) -> builtins.list[dict[str, Any]]:
        """Return what `start` would start, as plain data. Nothing is created or contacted."""
        return self._host.preview(self._plan(service, is_dry_run=True), self._scope.notify)

    def update(self, changes: Service) -> ServiceStatus:
        """Change the fields that `changes` gives, and return at once. Each old replica goes when a new one is ready."""
        changes = anchored(changes)
        require(changes.name, ("name",), "Say which service to update.")
        status = self.get(str(changes.name), version=changes.version, kind=changes.kind)
        if kind := find_kind(status.kind):
            check_fields(changes, kind)
        given = replace(changes, name=None, version=None, kind=None)
        if given == Service():
            raise InvalidInputError(f"Nothing of {status.title} is to be changed. Give a flag, such as --replicas.")
        if not (stored := self._host.stored(status)):
            self._host.edit(status, changes, kind.changed_flags(changes) if kind else {})
        elif (
            changes.replicas is not None
            and given == Service(replicas=changes.replicas)
            and status.kind not in _RUN_BY_OPERATORS
        ):
            self._host.scale(status, changes.replicas)
        else:
            kept, fresh = with_changes(stored, changes)
            self._host.update(
                status, ServicePlanner(self._scope).plan(kept.service, kept=kept), self._scope.notify, fresh
            )
        return self._again(status)

    def split(self, name: str, weights: Mapping[str, int]) -> str:
        """Give all versions of a name one address, and return it. `weights` has their percentages of the requests."""
        if any(type(each) is not int or each < 0 for each in weights.values()) or sum(weights.values()) != 100:
            given = join_words(f"{version}:{weight}" for version, weight in weights.items())
            raise InvalidInputError(f"weights: {given or 'none'} must be whole numbers that add up to 100.")
        versions = {
            each.version: each for each in sorted(self._matching(name, None, None), key=lambda each: each.version)
        }
        for version in (each for each in weights if each not in versions):
            raise InvalidInputError(f"weights: {name} has no version {quote(version)}. It has {join_words(versions)}.")
        for status in (each for each in versions.values() if each.kind in _RUN_BY_OPERATORS or not each.endpoints):
            raise InvalidInputError(f"{status.title} is run by its operator, which has its own way to split traffic.")
        if others := sorted(versions.keys() - weights.keys()):
            self._scope.notify(f"No weight is given for {join_words(others)}, which is taken as 0.")
        return self._host.split(
            [(each, weights.get(each.version, 0)) for each in versions.values()], self._scope.notify
        )

    @contextmanager
    def connect(
        self, name: str, *, version: str | None = None, kind: str | None = None, port: int = 0
    ) -> Iterator[str]:
        """Wait until it answers, and give a loopback URL that reaches it for the length of a `with`.

        If the name's traffic is split and no version is given, the URL reaches each version by its weight.
        """
        found = self._matching(name, version, kind)
        shared = [each for each in found if each.weight] if version is None and kind is None else []
        targets = [self._ready(each) for each in shared or [self.get(name, version=version, kind=kind)]]
        connectors = [self._host.connector(each) for each in targets]

        def connect() -> Connection:
            return random.choices(connectors, [each.weight or 1 for each in targets])[0]()

        with self._forwarded(targets[0].split_url if shared else targets[0].url, connect, port) as url:
            yield url

    def request(
        self,
        name: str,
        body: str | bytes | None = None,
        *,
        path: str | None = None,
        token: str | None = None,
        timeout: Duration = 120,
        version: str | None = None,
        kind: str | None = None,
    ) -> Reply:
        """Send it one request: a POST of that JSON, or else a GET.

        The default path is the Open Inference Protocol's, for a prediction or for the model's description.
        `timeout` is how long it may stay silent once it is ready.
        """
        path = "/" + (path or f"/v2/models/{name}{'' if body is None else '/infer'}").removeprefix("/")
        seconds = seconds_of("timeout", timeout)
        if token and not (token.isascii() and token.isprintable()):
            raise InvalidInputError("token: it has a character that no header can hold. Check it.")
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        data = body.encode(errors="surrogateescape") if isinstance(body, str) else body
        with self.connect(name, version=version, kind=kind) as url:
            try:
                with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=seconds)) as connection:
                    target = quote_url(path, safe="/?&=%:,@+", errors="replace")
                    connection.request("GET" if data is None else "POST", target, data, headers)
                    response = connection.getresponse()
                    content = response.read(_MAX_REPLY + 1)
            except (OSError, http.client.HTTPException) as error:
                raise BackendError(f"{name} gave no HTTP answer: {error}. Try: oarlock why {name}") from None
        if len(content) > _MAX_REPLY:
            raise BackendError(
                f"The answer of {name} is over {format_bytes(_MAX_REPLY)}. Use oarlock serve connect {name}"
            )
        return Reply(response.status, response.headers.get("Content-Type", ""), content)

    def delete(self, name: str, *, version: str | None = None, kind: str | None = None) -> ServiceStatus:
        """Stop it, remove it, and return its last status. The models that it served stay."""
        self._host.delete(status := self.get(name, version=version, kind=kind))
        return status

    def _is_own(self, status: ServiceStatus) -> bool:
        return status.kind != NOTEBOOK

    def _plan(self, service: Service, *, is_dry_run: bool) -> ServicePlan:
        if anchored(service).kind == NOTEBOOK:
            raise InvalidJobError(("kind",), "a notebook is started by the client's `notebooks`.")
        return ServicePlanner(self._scope, is_dry_run).plan(service)
