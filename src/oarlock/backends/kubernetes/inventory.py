"""Find jobs' objects, with a number of requests that does not depend on the number of jobs."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import (
    EVENTS,
    JOBS,
    PODS,
    Api,
    ApiError,
    Kind,
    Object,
    in_parallel,
    optional,
    together,
)
from oarlock.backends.kubernetes.common.record import Layout, RoleLayout, annotations, labels
from oarlock.errors import InvalidInputError, JobNotFoundError
from oarlock.formats.kubeflow import API_VERSION
from oarlock.text import Notify, listing, near_match, quote

_NAMESPACES = Kind("v1", "namespaces", namespaced=False)

# Operators up to 1.3 set only the second, which batch Jobs set too.
_OPERATOR_LABELS = ("training.kubeflow.org/job-name", "job-name")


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
        served = optional(lambda: self.api.call("GET", f"/apis/{API_VERSION}")["resources"])
        if not served:
            return []
        from oarlock.formats.kubeflow.resources import RESOURCES

        return [Kind(API_VERSION, each["name"]) for each in served if each["name"].removesuffix("s") in RESOURCES]

    def find(self, name: str) -> Sighting:
        found = self.look_for(name)
        wanted = [each for each in found if self._kind in (None, each.layout.kind)]
        if len(wanted) == 1:
            return wanted[0]
        kinds = listing(each.layout.kind for each in found)
        if wanted:
            raise InvalidInputError(f"{quote(name)} names a {kinds}. Say which with -T.")
        if found:
            raise JobNotFoundError.of_other_kind(name, kinds, str(self._kind))
        names = (labels(root)[record.JOB] for root in optional(lambda: self.api.list(JOBS, record.JOB)))
        fix = f"Did you mean {match!r}?" if (match := near_match(name, names)) else "'oarlock list' shows them all."
        raise JobNotFoundError(f"No job in namespace {self.api.namespace} is named {quote(name)}. {fix}")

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
            lists = (self.api.list(PODS, f"{key}={name}") for key in _OPERATOR_LABELS if is_label)
            owned = ([pod for pod in pods if root["metadata"]["uid"] in _owners(pod)] for pods in lists)
            return Sighting(name, root, _layout_of_resource(root), next(filter(None, owned), []))

        found = in_parallel(lambda kind: optional(lambda: [self.api.get(kind, name)]), self.custom_kinds)
        return [sighting(root) for each in found for root in each if root and _is_whole(root)]

    def everything(self, notify: Notify, *, everywhere: bool) -> list[Sighting]:
        def lister(kind: Kind, selector: str = "") -> Callable[[], list[Object]]:
            return lambda: self.api.list(kind, selector, everywhere=everywhere)

        jobs, resources = together(lister(JOBS, record.JOB), lambda: self._resources(notify, everywhere))
        new, old = _OPERATOR_LABELS
        selectors = [record.ID] if jobs else []
        selectors += [new, f"{old},!{new},!batch.kubernetes.io/job-name"] if resources else []
        pods: dict[object, dict[str, Object]] = defaultdict(dict)  # By job or owner, then by uid.
        for listed in together(*(lister(PODS, selector) for selector in selectors)):
            for pod in listed:
                for key in (_job_key(pod), *_owners(pod)):
                    pods[key][pod["metadata"]["uid"]] = pod

        found = [(labels(root)[record.JOB], root, record.layout_of(root), _job_key(root)) for root in _latest(jobs)]
        for root in resources:
            found.append((root["metadata"]["name"], root, _layout_of_resource(root), root["metadata"]["uid"]))
        return [Sighting(name, root, layout, list(pods[key].values())) for name, root, layout, key in found]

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
            notify(f"You may not list {listing(sorted(forbidden))}, so any that there are do not show.")
        return resources


def no_namespace(api: Api) -> InvalidInputError:
    return InvalidInputError(f"namespace: {api.access.title} has none named {api.namespace!r}. Check -n.")


def pod_selector(sighting: Sighting) -> str:
    return f"{record.ID}={sighting.layout.id}" if sighting.is_ours else f"{_OPERATOR_LABELS[0]}={sighting.name}"


def attempt_of(root: Object) -> int:
    return int(labels(root["spec"]["template"]).get(record.ATTEMPT, 0))


def _latest(roots: list[Object]) -> list[Object]:
    """A job has two roots for a moment while it is resumed."""
    ours = (root for root in roots if _is_whole(root) and record.LAYOUT in annotations(root))
    return list(
        {
            (root["metadata"]["namespace"], labels(root)[record.JOB]): root for root in sorted(ours, key=attempt_of)
        }.values()
    )


def _is_whole(root: Object) -> bool:
    return "deletionTimestamp" not in root["metadata"] or "foregroundDeletion" not in root["metadata"].get(
        "finalizers", ()
    )


def _job_key(item: Object) -> str:
    return f"{item['metadata']['namespace']}/{labels(item).get(record.ID)}"


def _owners(pod: Object) -> list[str]:
    return [owner["uid"] for owner in pod["metadata"].get("ownerReferences", ())]


def _layout_of_resource(root: Object) -> Layout:
    """From its spec, which may be someone else's, or have been scaled since."""
    from oarlock.formats.kubeflow.resources import RESOURCES, outline

    kind = root["kind"].lower()
    roles = [RoleLayout(*role) for role in outline(root)] or [RoleLayout("worker", 1, 0, False)]
    if record.LAYOUT not in annotations(root):
        return Layout("", kind, "operator", roles, RESOURCES[kind].container)
    layout = record.layout_of(root)
    layout.roles = [role._replace(wrapped=layout.is_wrapped(role.name)) for role in roles]
    return layout
