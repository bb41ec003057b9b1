"""Find jobs' objects, with a number of requests that does not depend on the number of jobs."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property

from oarlock import formats
from oarlock.backends.kubernetes.observe.job_objects import JobObjects, attempt_of
from oarlock.core.errors import InvalidInputError, JobNotFoundError
from oarlock.core.text import Notify, join_words, quote
from oarlock.job.serving_status import NAME_LABEL, TYPE_LABEL
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api, ApiError, in_parallel, optional, together
from oarlock.runtime.kubernetes.objects import (
    CRON_JOBS,
    EVENTS,
    JOBS,
    PODS,
    Kind,
    Object,
    annotations_of,
    labels_of,
    name_of,
)
from oarlock.runtime.kubernetes.operators import API_VERSIONS, operator_of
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
        known = [version for version in API_VERSIONS if version in self.api_groups.get(version.partition("/")[0], ())]
        if not known:
            return []
        served = in_parallel(
            lambda version: optional(lambda: self.api.call("GET", f"/apis/{version}")["resources"]), known
        )
        kinds = {
            each["name"]: Kind(version, each["name"])
            for version, listed in zip(known, served, strict=True)
            for each in listed
        }
        return [kind for kind in kinds.values() if formats.job_kind_of(kind)]

    def served_version(self, kind: str) -> str | None:
        """Return the API version in which the cluster serves the custom resource for that kind of job."""
        return next((each.api_version for each in self.custom_kinds if formats.job_kind_of(each) == kind), None)

    def find(self, name: str, *, past_pods: bool = True) -> JobObjects:
        """Without `past_pods`, this leaves out the pods of earlier attempts whose failures are recorded."""
        found = self.look_for(name, past_pods=past_pods)
        wanted = [each for each in found if self._kind in (None, each.layout.kind)]
        if len(wanted) == 1:
            return wanted[0]
        kinds = join_words(each.layout.kind for each in found)
        if wanted:
            raise InvalidInputError(f"{quote(name)} names a {kinds}. Say which with -T.")
        if found:
            raise JobNotFoundError.of_other_kind(name, kinds, str(self._kind))
        if any(each["metadata"]["name"] == name for each in optional(lambda: self.api.list(CRON_JOBS, keys.CRON_ID))):
            raise JobNotFoundError.but_a_cron(name)
        from oarlock.runtime.workflows.cluster import storage  # noqa: PLC0415 (only this error needs it)

        for root in filter(None, optional(lambda: [storage.find_root(self.api, name)])):
            raise JobNotFoundError.but_a_workflow(name, storage.head_of(root).kind)
        for labels in map(labels_of, optional(lambda: self.api.list(PODS, keys.SERVING))):
            if labels.get(NAME_LABEL) == name:
                raise JobNotFoundError.but_a_service(name, labels.get(TYPE_LABEL, ""))
        names = (labels_of(root)[keys.JOB] for root in optional(lambda: self.api.list(JOBS, keys.JOB)))
        raise JobNotFoundError.of_job(name, f"in namespace {self.api.namespace}", names)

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

        def with_pods(root: Object) -> JobObjects:
            operator = operator_of(root)
            lists = (self.api.list(PODS, f"{key}={name}") for key in operator.pod_labels if is_label)
            return _resource_objects(root, next(filter(None, (_owned(root, pods) for pods in lists)), []))

        found = in_parallel(lambda kind: optional(lambda: [self.api.get(kind, name)]), self.custom_kinds)
        return [with_pods(root) for each in found for root in each if root and _is_staying(root)]

    def everything(self, notify: Notify, *, everywhere: bool) -> list[JobObjects]:
        def lister(kind: Kind, selector: str = "") -> Callable[[], list[Object]]:
            return lambda: self.api.list(kind, selector, everywhere=everywhere)

        jobs, resources = together(lister(JOBS, keys.JOB), lambda: self._resources(notify, everywhere))
        pod_labels = list(dict.fromkeys(key for root in resources for key in operator_of(root).pod_labels))
        pod_labels = [keys.ID, *pod_labels] if jobs else pod_labels
        # List each pod once, under the first of those labels that it has, and leave out the pods of other batch Jobs.
        selectors = [
            ",".join([key, *(f"!{other}" for other in pod_labels[bool(jobs) : at])])
            for at, key in enumerate(pod_labels)
        ]
        selectors = [
            f"{each},!batch.kubernetes.io/job-name" if each.startswith("job-name") else each for each in selectors
        ]
        pods: dict[tuple[str, str, str], list[Object]] = defaultdict(list)
        for key, listed in zip(pod_labels, together(*(lister(PODS, selector) for selector in selectors)), strict=True):
            for pod in listed:
                pods[pod["metadata"]["namespace"], key, labels_of(pod)[key]].append(pod)

        found = []
        for root in _latest_roots(jobs):
            own = pods[root["metadata"]["namespace"], keys.ID, labels_of(root)[keys.ID]]
            found.append(JobObjects(labels_of(root)[keys.JOB], root, layout_of(root), own))
        for root in resources:
            namespace, name = root["metadata"]["namespace"], root["metadata"]["name"]
            labelled = [pod for key in operator_of(root).pod_labels for pod in pods[namespace, key, name]]
            found.append(_resource_objects(root, _owned(root, labelled)))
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
                return self.api.list(kind, everywhere=everywhere)
            except ApiError as error:
                if error.code != 403:
                    raise
                forbidden.append(kind.plural)
                return []

        resources = [root for listed in in_parallel(read, self.custom_kinds) for root in listed if _is_staying(root)]
        if forbidden:
            notify(f"You may not list {join_words(sorted(forbidden))}, so any that there are do not show.")
        return resources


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


def _owned(root: Object, pods: list[Object]) -> list[Object]:
    return [pod for pod in pods if operator_of(root).owns(root, pod)]


def _resource_objects(root: Object, pods: list[Object]) -> JobObjects:
    return JobObjects(name_of(root), root, formats.layout_of_resource(root, pods), pods)
