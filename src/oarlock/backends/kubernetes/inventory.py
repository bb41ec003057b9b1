"""Find jobs' objects, with a number of requests that does not depend on the number of jobs."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

import msgspec

from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import (
    CRON_JOBS,
    EVENTS,
    JOBS,
    PODS,
    Api,
    ApiError,
    Kind,
    Object,
    in_parallel,
    kind_of,
    optional,
    together,
)
from oarlock.backends.kubernetes.common.record import Layout, RoleLayout, annotations, labels
from oarlock.core.errors import BackendError, InvalidInputError, JobNotFoundError, JobStateError
from oarlock.core.text import Notify, join_words, quote
from oarlock.formats.operated import API_VERSIONS, operator_of
from oarlock.job.model import Job

_NAMESPACES = Kind("v1", "namespaces", namespaced=False)


class Sighting(NamedTuple):
    """One job's objects at one moment."""

    name: str
    root: Object
    layout: Layout
    pods: list[Object]

    @property
    def is_ours(self) -> bool:
        return bool(self.layout.id)


class Inventory:
    """With a `kind`, it finds by name only jobs of that kind."""

    def __init__(self, api: Api, kind: str | None = None) -> None:
        self.api, self._kind = api, kind

    @cached_property
    def custom_kinds(self) -> list[Kind]:
        """Those of Kubeflow's kinds that the cluster has and Oarlock knows."""
        groups = optional(lambda: self.api.call("GET", "/apis")["groups"])
        versions = [each["groupVersion"] for group in groups for each in group["versions"]]
        known = [version for version in API_VERSIONS if version in versions]
        if not known:
            return []
        from oarlock.formats.kubeflow.resources import kind_with_plural

        served = in_parallel(
            lambda version: optional(lambda: self.api.call("GET", f"/apis/{version}")["resources"]), known
        )
        kinds = {
            each["name"]: Kind(version, each["name"])
            for version, listed in zip(known, served, strict=True)
            for each in listed
        }
        return [kind for kind in kinds.values() if kind_with_plural(kind.plural)]

    def served(self, kind: str) -> str | None:
        """The API version of the custom resource for that kind of job."""
        from oarlock.formats.kubeflow.resources import kind_with_plural

        return next((each.api_version for each in self.custom_kinds if kind_with_plural(each.plural) == kind), None)

    def find(self, name: str) -> Sighting:
        found = self.look_for(name)
        wanted = [each for each in found if self._kind in (None, each.layout.kind)]
        if len(wanted) == 1:
            return wanted[0]
        kinds = join_words(each.layout.kind for each in found)
        if wanted:
            raise InvalidInputError(f"{quote(name)} names a {kinds}. Say which with -T.")
        if found:
            raise JobNotFoundError.of_other_kind(name, kinds, str(self._kind))
        if any(each["metadata"]["name"] == name for each in optional(lambda: self.api.list(CRON_JOBS, record.CRON_ID))):
            raise JobNotFoundError.but_a_cron(name)
        names = (labels(root)[record.JOB] for root in optional(lambda: self.api.list(JOBS, record.JOB)))
        raise JobNotFoundError.of_job(name, f"in namespace {self.api.namespace}", names)

    def look_for(self, name: str) -> list[Sighting]:
        """Resources that others made may share a name."""
        if not name or not name.isascii() or not name.replace("-", "").replace(".", "").isalnum():
            return []
        is_label = len(name) <= 63 and name[0].isalnum() and name[-1].isalnum()
        # The root first: its pods can then only be newer, and show whatever it has concluded.
        if roots := _latest(self.api.list(JOBS, f"{record.JOB}={name}")) if is_label else []:
            layout = record.layout_of(roots[0])
            return [Sighting(name, roots[0], layout, self.api.list(PODS, f"{record.ID}={layout.id}"))]

        def sighting(root: Object) -> Sighting:
            operator = operator_of(root)
            lists = (self.api.list(PODS, f"{key}={name}") for key in operator.pod_labels if is_label)
            return _operated(root, next(filter(None, (_owned(root, pods) for pods in lists)), []))

        found = in_parallel(lambda kind: optional(lambda: [self.api.get(kind, name)]), self.custom_kinds)
        return [sighting(root) for each in found for root in each if root and _is_whole(root)]

    def everything(self, notify: Notify, *, everywhere: bool) -> list[Sighting]:
        def lister(kind: Kind, selector: str = "") -> Callable[[], list[Object]]:
            return lambda: self.api.list(kind, selector, everywhere=everywhere)

        jobs, resources = together(lister(JOBS, record.JOB), lambda: self._resources(notify, everywhere))
        keys = list(dict.fromkeys(key for root in resources for key in operator_of(root).pod_labels))
        keys = [record.ID, *keys] if jobs else keys
        # Each pod under the first of the labels that it has, and never those of all the namespace's Jobs.
        selectors = [",".join([key, *(f"!{other}" for other in keys[bool(jobs) : at])]) for at, key in enumerate(keys)]
        selectors = [
            f"{each},!batch.kubernetes.io/job-name" if each.startswith("job-name") else each for each in selectors
        ]
        pods: dict[tuple[str, str, str], list[Object]] = defaultdict(list)
        for key, listed in zip(keys, together(*(lister(PODS, selector) for selector in selectors)), strict=True):
            for pod in listed:
                pods[pod["metadata"]["namespace"], key, labels(pod)[key]].append(pod)

        found = []
        for root in _latest(jobs):
            own = pods[root["metadata"]["namespace"], record.ID, labels(root)[record.ID]]
            found.append(Sighting(labels(root)[record.JOB], root, record.layout_of(root), own))
        for root in resources:
            namespace, name = root["metadata"]["namespace"], root["metadata"]["name"]
            labelled = [pod for key in operator_of(root).pod_labels for pod in pods[namespace, key, name]]
            found.append(_operated(root, _owned(root, labelled)))
        return found

    def check_namespace(self) -> None:
        """A namespace that does not exist lists as empty. Not every user may tell the two apart."""
        try:
            self.api.call("GET", self.api.path(_NAMESPACES, self.api.namespace))
        except ApiError as error:
            if error.code == 404:
                raise no_namespace(self.api) from None
            if error.code != 403:
                raise

    def warnings(self, *, everywhere: bool = False) -> dict[str, list[Object]]:
        """Warning events by the uid of their object, oldest first."""
        events = optional(lambda: self.api.list(EVENTS, fields="type=Warning", everywhere=everywhere))
        by_object = defaultdict(list)
        for event in sorted(events, key=lambda each: each.get("lastTimestamp") or each.get("eventTime") or ""):
            by_object[event["involvedObject"].get("uid")].append(event)
        return by_object

    def _resources(self, notify: Notify, everywhere: bool) -> list[Object]:
        forbidden = []

        def read(kind: Kind) -> list[Object]:
            try:
                return self.api.list(kind, everywhere=everywhere)
            except ApiError as error:
                if error.code != 403:
                    raise
                forbidden.append(kind.plural)
                return []

        resources = [root for listed in in_parallel(read, self.custom_kinds) for root in listed if _is_whole(root)]
        if forbidden:
            notify(f"You may not list {join_words(sorted(forbidden))}, so any that there are do not show.")
        return resources


def stored_job(secret: Mapping[str, bytes], title: str) -> Job:
    try:
        return msgspec.json.decode(secret[record.JOB_KEY], type=Job)
    except KeyError:
        raise JobStateError(f"{title} cannot be read back: its Secret is gone.") from None
    except msgspec.DecodeError as error:
        raise BackendError(f"{title} was submitted by a newer Oarlock ({error}). Upgrade this one.") from None


def no_namespace(api: Api) -> InvalidInputError:
    return InvalidInputError(f"namespace: {api.access.title} has none named {api.namespace!r}. Check -n.")


def pod_selector(sighting: Sighting) -> str:
    if sighting.is_ours:
        return f"{record.ID}={sighting.layout.id}"
    return f"{operator_of(sighting.root).pod_labels[0]}={sighting.name}"


def attempt_of(root: Object) -> int:
    return int(labels(root["spec"]["template"]).get(record.ATTEMPT, 0))


def _latest(roots: list[Object]) -> list[Object]:
    """A job has two roots for a moment while it is resumed."""
    ours = (root for root in roots if _is_whole(root) and record.LAYOUT in annotations(root))
    latest = {(root["metadata"]["namespace"], labels(root)[record.JOB]): root for root in sorted(ours, key=attempt_of)}
    return list(latest.values())


def _is_whole(root: Object) -> bool:
    metadata = root["metadata"]
    return "deletionTimestamp" not in metadata or "foregroundDeletion" not in metadata.get("finalizers", ())


def _owned(root: Object, pods: list[Object]) -> list[Object]:
    return [pod for pod in pods if operator_of(root).owns(root, pod)]


def _operated(root: Object, pods: list[Object]) -> Sighting:
    """The layout is from its spec, which may be someone else's, or have been scaled since."""
    from oarlock.formats.kubeflow.resources import RESOURCES, kind_with_plural

    kind, operator = str(kind_with_plural(kind_of(root).plural)), operator_of(root)
    roles = [RoleLayout(*role) for role in operator.roles(root, pods)] or [RoleLayout("worker", 1, 0, False)]
    if record.LAYOUT in annotations(root):
        layout = record.layout_of(root)
        layout.roles = [role._replace(wrapped=layout.is_wrapped(role.name)) for role in roles]
    else:
        layout = Layout("", kind, "operator", roles, RESOURCES[kind].container, elastic=operator.replaces_replicas)
    return Sighting(root["metadata"]["name"], root, layout, pods)
