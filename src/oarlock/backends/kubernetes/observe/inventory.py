"""Find jobs' objects, with a number of requests that does not depend on the number of jobs."""

import re
from collections import defaultdict
from functools import cached_property

from oarlock import formats
from oarlock.backends import lookups
from oarlock.backends.kubernetes.observe.job_objects import JobObjects, attempt_of
from oarlock.core.errors import InvalidInputError, JobNotFoundError
from oarlock.core.text import Notify, join_words, quote
from oarlock.job.serving_status import NAME_LABEL, TYPE_LABEL
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api, ApiError, in_parallel, optional, together
from oarlock.runtime.kubernetes.objects import (
    ARENA_CRONS,
    CRON_JOBS,
    EVENTS,
    JOBS,
    PODS,
    Kind,
    Object,
    annotations_of,
    is_batch_job,
    kind_of,
    labels_of,
    name_of,
    owners_of,
)
from oarlock.runtime.kubernetes.operators import API_VERSIONS, KUBEFLOW_VERSIONS, PLAIN_OPERATORS, operator_of
from oarlock.runtime.kubernetes.operators.arena import ArenaEvaluation
from oarlock.runtime.kubernetes.records import Progress, layout_of, progress_of

_NAMESPACES = Kind("v1", "namespaces", namespaced=False)


class Inventory:
    """Finds the jobs of one namespace. With a `kind`, a name finds only a job of that kind."""

    def __init__(self, api: Api, kind: str | None = None) -> None:
        self.api, self._kind = api, kind

    @cached_property
    def api_groups(self) -> dict[str, list[str]]:
        """The API groups that the cluster serves, each with its API versions."""
        groups = optional(lambda: self.api.call("GET", "/apis")["groups"])
        return {group["name"]: [each["groupVersion"] for each in group["versions"]] for group in groups}

    @cached_property
    def custom_kinds(self) -> list[Kind]:
        """The operators' kinds that the cluster has and Oarlock knows."""
        return list(filter(formats.job_kind_of, self._likely_kinds))

    @cached_property
    def _likely_kinds(self) -> list[Kind]:
        """These go by their names alone, since it takes the frameworks to be sure, and those are slow to import."""
        known = list(filter(self.serves, API_VERSIONS))
        if not known:
            return []
        served = in_parallel(
            lambda version: optional(lambda: self.api.call("GET", f"/apis/{version}")["resources"]), known
        )
        kinds = {
            (version.partition("/")[0], each["name"]): Kind(version, each["name"])
            for version, listed in zip(known, served, strict=True)
            for each in listed
        }
        return [kind for kind in kinds.values() if kind in PLAIN_OPERATORS or _looks_like_a_kubeflow_job(kind)]

    @property
    def writable_kinds(self) -> list[Kind]:
        """Those of the custom kinds that Oarlock can submit. It only reads Arena's own."""
        return [kind for kind in self.custom_kinds if kind not in PLAIN_OPERATORS or PLAIN_OPERATORS[kind].is_writable]

    def serves(self, api_version: str) -> bool:
        return api_version in self.api_groups.get(api_version.partition("/")[0], ())

    def served_version(self, kind: str) -> str | None:
        """Return the API version in which the cluster serves the custom resource for that kind of job."""
        return next((each.api_version for each in self.writable_kinds if formats.job_kind_of(each) == kind), None)

    def find(self, name: str, *, past_pods: bool = True) -> JobObjects:
        """Without `past_pods`, this leaves out the pods of earlier attempts whose failures are recorded."""
        if (known := lookups.found.get()) is None:
            found = self.look_for(name, past_pods=past_pods)
        else:
            found = known[name] = known.get(name) or self.look_for(name)
        wanted = [each for each in found if self._kind in (None, each.layout.kind)]
        if len(wanted) == 1:
            return wanted[0]
        kinds = join_words(each.layout.kind for each in found)
        if wanted:
            raise InvalidInputError(f"{quote(name)} names a {kinds}. Say which with -T.")
        if found:
            raise JobNotFoundError.of_other_kind(name, kinds, str(self._kind))
        if name in map(name_of, [*optional(lambda: self.api.list(CRON_JOBS, keys.CRON_ID)), *self.arena_crons()]):
            raise JobNotFoundError.but_a_cron(name)
        from oarlock.runtime.workflows.cluster import storage  # noqa: PLC0415 (only this error needs it)

        for root in filter(None, optional(lambda: [storage.find_root(self.api, name)])):
            raise JobNotFoundError.but_a_workflow(name, storage.head_of(root).kind)
        for labels in map(labels_of, optional(lambda: self.api.list(PODS, keys.SERVING))):
            if labels.get(NAME_LABEL) == name:
                raise JobNotFoundError.but_a_service(name, labels.get(TYPE_LABEL, ""))
        names = (labels_of(root)[keys.JOB] for root in optional(lambda: self.api.list(JOBS, keys.JOB)))
        raise JobNotFoundError.of_job(name, f"in namespace {self.api.namespace}", names)

    def find_changed(self, name: str) -> JobObjects:
        """Find a job that this client has just changed."""
        (lookups.found.get() or {}).pop(name, None)
        return self.find(name)

    def look_for(self, name: str, *, past_pods: bool = True) -> list[JobObjects]:
        """Return every job of that name. There can be several, since resources of different kinds may share one."""
        if not name or not name.isascii() or not name.replace("-", "").replace(".", "").isalnum():
            return []
        is_label = len(name) <= 63 and name[0].isalnum() and name[-1].isalnum()
        # The root is read first, so its pods can only be newer, and show whatever it has concluded.
        if roots := _latest_roots(self.api.list(JOBS, f"{keys.JOB}={name}")) if is_label else []:
            layout, progress = layout_of(roots[0]), Progress() if past_pods else progress_of(roots[0])
            past = ",".join(str(attempt) for attempt, _ in progress.blames if attempt < progress.attempt)
            selector = f"{keys.ID}={layout.id}" + (f",{keys.ATTEMPT} notin ({past})" if past else "")
            return [JobObjects(name, roots[0], layout, self.api.list(PODS, selector))]

        kinds = [*self._likely_kinds, JOBS]
        found = in_parallel(lambda kind: optional(lambda: [self.api.get(kind, name)]), kinds)
        resources = _outermost([root for each in found for root in each if root and _is_resource(root)])
        return [_resource_objects(root, operator_of(root).find_pods(self.api, root)) for root in resources]

    def everything(self, notify: Notify, *, everywhere: bool) -> list[JobObjects]:
        """Return every job but Arena's evaluations, which would cost each list one more request."""
        jobs, resources = together(
            lambda: self.api.list(JOBS, keys.JOB, everywhere=everywhere), lambda: self._resources(notify, everywhere)
        )
        return self._with_pods(jobs, resources, everywhere)

    def arena_evaluations(self, *, everywhere: bool) -> list[JobObjects]:
        jobs = self.api.list(JOBS, ArenaEvaluation.label, everywhere=everywhere)
        return self._with_pods([], list(filter(_is_resource, jobs)), everywhere)

    def arena_crons(self, *, everywhere: bool = False) -> list[Object]:
        if not self.serves(ARENA_CRONS.api_version):
            return []
        return optional(lambda: self.api.list(ARENA_CRONS, everywhere=everywhere))

    def _with_pods(self, jobs: list[Object], resources: list[Object], everywhere: bool) -> list[JobObjects]:
        """Pods are listed once for each label that marks some job's."""
        labels = (label for root in resources for label in operator_of(root).pod_labels(root))
        selectors = ({keys.ID: keys.ID} if jobs else {}) | {label.key: label.selector_for_any_job for label in labels}
        lists = in_parallel(lambda key: self.api.list(PODS, selectors[key], everywhere=everywhere), list(selectors))
        pods: dict[tuple[str, str, str], list[Object]] = defaultdict(list)
        for key, listed in zip(selectors, lists, strict=True):
            for pod in listed:
                pods[pod["metadata"]["namespace"], key, labels_of(pod)[key]].append(pod)

        found = []
        for root in _latest_roots(jobs):
            own = pods[root["metadata"]["namespace"], keys.ID, labels_of(root)[keys.ID]]
            found.append(JobObjects(labels_of(root)[keys.JOB], root, layout_of(root), own))
        for root in resources:
            namespace, operator = root["metadata"]["namespace"], operator_of(root)
            labelled = (pod for label in operator.pod_labels(root) for pod in pods[namespace, label.key, label.value])
            found.append(_resource_objects(root, operator.own_pods(root, labelled)))
        return found

    def check_namespace(self) -> None:
        """Refuse a namespace that does not exist, if the user may know. Listing one only gives an empty list."""
        try:
            self.api.call("GET", self.api.path(_NAMESPACES, self.api.namespace))
        except ApiError as error:
            if error.code == 404:
                raise no_namespace(self.api) from None
            if error.code != 403:
                raise

    def warnings(self, *, everywhere: bool = False) -> dict[str, list[Object]]:
        """Return the warning events by the uid of their object, the oldest first."""
        events = optional(lambda: self.api.list(EVENTS, fields="type=Warning", everywhere=everywhere))
        by_object = defaultdict(list)
        for event in sorted(events, key=lambda each: each.get("lastTimestamp") or each.get("eventTime") or ""):
            by_object[event["involvedObject"].get("uid")].append(event)
        return by_object

    def _resources(self, notify: Notify, everywhere: bool) -> list[Object]:
        forbidden = []

        def read(kind: Kind) -> list[Object]:
            try:
                return self.api.list_from_cache(kind, everywhere=everywhere)
            except ApiError as error:
                if error.code not in (403, 404):  # Its CRD may have been removed since this client saw it.
                    raise
                if error.code == 403 and kind in self.custom_kinds:
                    forbidden.append(plural_of(kind))
                return []

        resources = [root for listed in in_parallel(read, self._likely_kinds) for root in listed if _is_resource(root)]
        if forbidden:
            notify(f"You may not list {join_words(sorted(forbidden))}, so any that there are do not show.")
        return _outermost(resources)


def plural_of(kind: Kind) -> str:
    """Name a custom kind as kubectl would take it. Volcano's has the plural of batch Jobs."""
    return f"{kind.plural}.{kind.api_version.partition('/')[0]}" if kind.plural == JOBS.plural else kind.plural


def no_namespace(api: Api) -> InvalidInputError:
    return InvalidInputError(f"namespace: {api.access.title} has none named {api.namespace!r}. Check -n.")


def _latest_roots(roots: list[Object]) -> list[Object]:
    """Return one root for each job. A job has two for a moment while it is resumed."""
    ours = (root for root in roots if _is_staying(root) and keys.LAYOUT in annotations_of(root))
    latest = {(root["metadata"]["namespace"], labels_of(root)[keys.JOB]): root for root in sorted(ours, key=attempt_of)}
    return list(latest.values())


def _is_staying(root: Object) -> bool:
    metadata = root["metadata"]
    return "deletionTimestamp" not in metadata or "foregroundDeletion" not in metadata.get("finalizers", ())


def _is_resource(root: Object) -> bool:
    """Of the batch Jobs that other tools have made, only Arena's evaluations count."""
    if not is_batch_job(root):
        return _is_staying(root) and bool(formats.job_kind_of(kind_of(root)))
    labels = labels_of(root)
    return _is_staying(root) and labels.get("app") == ArenaEvaluation.job_kind and keys.ID not in labels


def _looks_like_a_kubeflow_job(kind: Kind) -> bool:
    return kind.api_version in KUBEFLOW_VERSIONS and re.fullmatch("[a-z]+(jobs|applications)", kind.plural) is not None


def _outermost(resources: list[Object]) -> list[Object]:
    """Leave out a resource that is part of another, whose operator has made it."""
    uids = {root["metadata"]["uid"] for root in resources}
    return [root for root in resources if not any(owner["uid"] in uids for owner in owners_of(root))]


def _resource_objects(root: Object, pods: list[Object]) -> JobObjects:
    return JobObjects(name_of(root), root, formats.layout_of_resource(root, pods), pods)
