"""Create a job's objects, in such a way that whatever an interruption leaves can be seen and deleted by its root."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from oarlock.backends.kubernetes import companions, modes, survey
from oarlock.backends.kubernetes.control import delete_job
from oarlock.backends.kubernetes.modes.base import RunMode
from oarlock.backends.kubernetes.namespace import Namespace
from oarlock.backends.kubernetes.observe.inventory import no_namespace
from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.observe.status import status_of
from oarlock.backends.kubernetes.records import stored_origin
from oarlock.backends.kubernetes.render.accounts import Account
from oarlock.backends.kubernetes.render.job import RenderedJob, render_job
from oarlock.backends.kubernetes.render.payload import Earlier, stored_job
from oarlock.backends.protocols import Original
from oarlock.core.errors import (
    BackendError,
    InvalidInputError,
    InvalidJobError,
    JobExistsError,
    JobStateError,
    OarlockError,
)
from oarlock.core.kubeflow import TRAINER_API_VERSION
from oarlock.core.text import Notify
from oarlock.core.values import parse_object_name
from oarlock.formats.document import to_yaml
from oarlock.formats.manifests import job_from_kubeflow
from oarlock.job.model import Job
from oarlock.job.plan import Plan
from oarlock.job.provenance import Origin
from oarlock.job.status import JobStatus
from oarlock.runtime.kubernetes import keys, roots
from oarlock.runtime.kubernetes.api import Api, ApiError, in_parallel, together
from oarlock.runtime.kubernetes.objects import (
    SECRETS,
    SERVICE_ACCOUNTS,
    Kind,
    Object,
    is_batch_job,
    job_end,
    kind_of,
    labels_of,
    name_of,
    secret_data,
)
from oarlock.runtime.kubernetes.operators import plain_operator_of

if TYPE_CHECKING:
    from oarlock.backends.kubernetes.claim_editor import EditClaim


class KubernetesSubmitter:
    def __init__(self, namespace: Namespace, edit_claim: "EditClaim") -> None:
        self._namespace, self._edit_claim = namespace, edit_claim

    def preview(self, plan: Plan, notify: Notify, *, like: Original | None = None) -> list[dict[str, Any]]:
        mode, (_, earlier) = modes.choose_mode(plan), self._original(plan, like)
        alone, helper = companions.without_companions(plan), self._namespace.helper
        rendered = render_job(alone, mode, helper, None, notify, earlier, is_preview=True)
        for account in mode.accounts():
            notify(account.notice())
        namespace = self._namespace.chosen
        return [*in_namespace(rendered.objects, namespace), *companions.preview(plan.job.objects, namespace, notify)]

    def start(self, plan: Plan, notify: Notify, *, replace: bool, like: Original | None = None) -> JobStatus:
        api, inventory = self._namespace.api, self._namespace.inventory
        plan, mode, helper = survey.fit(self._namespace, plan, notify)
        served = mode.served_version(inventory, plan.job.kind)
        original, earlier = self._original(plan, like)
        rendered = render_job(companions.without_companions(plan), mode, helper, served, notify, earlier)
        layout = rendered.context.layout
        found, _ = together(
            lambda: inventory.look_for(plan.name),
            lambda: mode.check_cluster(inventory, rendered.context, rendered.root),
        )
        old = found[0] if found else None
        if old and not old.is_ours:
            raise foreign_object_error(old.root)
        if old and not replace:
            raise JobExistsError.of_job(plan.name)
        continued = original if like and like.output else None
        with companions.provided(api, plan.job.objects, notify):
            prepare(api, mode, rendered, mode.accounts())
            if old or continued:  # Nothing is deleted or copied until the server has accepted the new job.
                try_root(api, rendered.root, layout.id)
            with self._output_copied(continued, layout.id, notify):
                if old:
                    delete_job(api, old)
                root = create_all(
                    api, rendered.objects, lambda root: delete_job(api, JobObjects(plan.name, root, layout, []))
                )
        if old and (claim := old.layout.storage):
            folder = keys.storage_folder(old.layout.id)
            notify(f"The output and logs of the job that was replaced stay on claim {claim}: {folder}")
        mode.after_submit(api, root, notify)
        objects = JobObjects(plan.name, root, layout, [])
        return status_of(objects, mode.observe(objects), dict)

    def training_runtime(self, kind: str, name: str, notify: Notify) -> Object | None:
        runtimes = Kind(TRAINER_API_VERSION, f"{kind.lower()}s", namespaced=not kind.startswith("Cluster"))
        try:
            return self._namespace.api.get(runtimes, parse_object_name(name))
        except ApiError as error:
            if error.code != 403:
                raise
            notify(f"You may not read {runtimes.plural}, so the cluster's own {name}, if it has one, is not used.")
            return None

    def submitted(self, name: str, notify: Notify) -> Job:
        objects = self._namespace.inventory.find(name)
        if (operator := plain_operator_of(objects.root)) and not operator.is_writable:
            raise InvalidInputError(f"Job {name} is a resource of Arena's own, which cannot be read as a job file.")
        if not objects.is_ours:
            return job_from_kubeflow(objects.root, notify=notify)
        return stored_job(secret_data(self._namespace.api.get(SECRETS, objects.layout.id)), f"Job {name}")

    def _original(self, plan: Plan, like: Original | None) -> tuple[JobObjects | None, Earlier | None]:
        if not like:
            return None, None
        objects = self._namespace.inventory.find(like.name)
        if like.output and not (claim := objects.layout.storage):
            raise JobStateError(f"Job {like.name} had no --storage, so it has no output to keep.")
        if like.output and plan.job.storage != claim:
            problem = f"must stay {claim}, where the output of {like.name} is. Leave it out, or do not keep the output."
            raise InvalidJobError(("storage",), problem)
        return objects, earlier_job(self._namespace.api, objects, like)

    @contextmanager
    def _output_copied(self, old: JobObjects | None, new_id: str, notify: Notify) -> Iterator[None]:
        """The copy is whole before the new job exists, so either job may be deleted at any time after that."""
        if not old:
            yield
            return
        with self._edit_claim(old) as claim:  # Its pod goes before the job's come, since a claim may allow one node.
            if not claim.copy_output(old.layout.id, new_id):
                notify(f"{old.name} wrote nothing to $OARLOCK_OUTPUT_DIR, so there is no output to keep.")
        try:
            yield
        except BaseException:
            with suppress(OarlockError), self._edit_claim(old) as claim:
                claim.remove(new_id)
            raise


def earlier_job(api: Api, objects: JobObjects, like: Original) -> Earlier:
    if not objects.is_ours:
        return Earlier(like._replace(code=False), Job(kind=objects.layout.kind), Origin(), {})
    data = secret_data(*api.list(SECRETS, objects.own_selector))
    return Earlier(like, stored_job(data, f"Job {like.name}"), stored_origin(objects.layout), data)


def in_namespace(objects: list[Object], namespace: str | None) -> list[Object]:
    return [each | {"metadata": each["metadata"] | {"namespace": namespace}} if namespace else each for each in objects]


def prepare(api: Api, mode: RunMode, rendered: RenderedJob, accounts: list[Account]) -> None:
    """Create the accounts that are missing, and have the server check the pods that it would see only later."""
    _provide_accounts(api, accounts)
    in_parallel(partial(_try_pod, api), mode.later_pods(rendered.context, rendered.objects))


def create_all(api: Api, objects: list[Object], undo: Callable[[Object], object]) -> Object:
    """Create the root and what it owns, and return the root. If that fails half-way, `undo` gets the root."""
    root, *owned = objects
    created = _create(api, roots.held(root, owned))
    try:
        roots.create_owned(partial(_create, api), created, owned)
        released = roots.release(api, created, root)
        if is_batch_job(released) and (job_end(released) or {}).get("reason") == "DeadlineExceeded":
            raise BackendError("Creating the job's objects took so long that it was given up. Submit it again.")
        return released
    except BaseException:
        with suppress(OarlockError):
            undo(created)
        raise


def try_root(api: Api, root: Object, unused_name: str) -> None:
    """Have the server check the root, without creating it."""
    _create(api, root | {"metadata": root["metadata"] | {"name": unused_name}}, dry_run=True)


def foreign_object_error(item: Object) -> JobExistsError:
    return JobExistsError(
        f"A {item['kind']} named {name_of(item)!r} exists that Oarlock did not create, "
        "so it is never replaced. Choose another name."
    )


def _provide_accounts(api: Api, accounts: list[Account]) -> None:
    missing = [account for account in accounts if not api.get(SERVICE_ACCOUNTS, account.name)]
    objects = [item for account in missing for item in account.objects()]
    try:
        for item in objects:
            api.create(item)
    except ApiError as error:
        if error.code not in (403, 404):
            raise
        if error.code == 404:
            raise no_namespace(api) from None
        manifests = "---\n".join(map(to_yaml, objects))
        raise BackendError(
            f"{missing[0].purpose}, and you may not create the Role for it. An admin of the namespace applies this "
            f"once:\n\nkubectl apply -n {api.namespace} -f - <<'END'\n{manifests}END"
        ) from None


def _try_pod(api: Api, pod: Object) -> None:
    with suppress(ApiError):  # A quota, for one, may have changed by the time the pod is created.
        _create(api, pod, dry_run=True)


def _create(api: Api, item: Object, *, dry_run: bool = False) -> Object:
    try:
        return api.create(item, dry_run=dry_run)
    except ApiError as error:
        if error.code == 409:
            there = api.get(kind_of(item), name_of(item))
            if there and labels_of(there).keys() & {keys.JOB, keys.CRON_ID}:
                raise JobExistsError(
                    f"A job named {name_of(item)!r} has just been submitted. Choose another name."
                ) from None
            raise foreign_object_error(item) from None
        if error.code == 404 and "namespaces" in error.message:
            raise no_namespace(api) from None
        if error.code in (400, 422):
            raise InvalidInputError(f"The cluster refuses the job: {error.message}") from None
        raise
