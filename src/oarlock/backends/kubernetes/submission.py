"""Create a job's objects, so that whatever an interruption leaves has a root to be seen and deleted by."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from oarlock.backends.kubernetes import control
from oarlock.backends.kubernetes.common import record, roots
from oarlock.backends.kubernetes.common.api import Api, ApiError, Kind, Object, in_parallel, kind_of, together
from oarlock.backends.kubernetes.inventory import Inventory, Sighting, no_namespace
from oarlock.backends.kubernetes.objects import gang, rights
from oarlock.backends.kubernetes.objects.admission import admit
from oarlock.backends.kubernetes.objects.assembly import assemble
from oarlock.backends.kubernetes.objects.blueprint import Blueprint
from oarlock.backends.kubernetes.objects.helpers import sample_pods
from oarlock.backends.kubernetes.objects.payload import Payload
from oarlock.backends.kubernetes.waiting import NO_OPERATOR, hint_for
from oarlock.core.errors import BackendError, InvalidInputError, InvalidJobError, JobExistsError, OarlockError
from oarlock.core.text import Notify
from oarlock.formats.document import to_yaml
from oarlock.formats.operated import is_suspended, operator_of
from oarlock.job.plan import Plan

OLDEST = (1, 31)
"""The first with a Job's success policy on by default."""

ACCOUNTS = Kind("v1", "serviceaccounts")
_OPERATOR_PATIENCE = 3


class Draft(NamedTuple):
    blueprint: Blueprint
    objects: list[Object]

    def accounts(self) -> list[rights.Account]:
        cron = [rights.cron_account(self.objects)] if self.blueprint.plan.cron else []
        return [*cron, rights.DRIVER] if self.blueprint.via == "driver" else cron


def draft(plan: Plan, helper_image: str, served: str | None, notify: Notify, like: list[Object] | None = None) -> Draft:
    """It contacts nothing. `like` are the Secrets of a job whose code and files this one takes over."""
    blueprint = Blueprint(plan, helper_image, served)
    for notice in list(admit(blueprint)):
        notify(notice)
    payload = Payload.from_disk(plan.job, notify) if like is None else Payload.from_secrets(like)
    return Draft(blueprint, assemble(blueprint, payload))


def in_namespace(objects: list[Object], namespace: str | None) -> list[Object]:
    return [each | {"metadata": each["metadata"] | {"namespace": namespace}} if namespace else each for each in objects]


def submit(inventory: Inventory, draft: Draft, notify: Notify, *, replace: bool) -> Object:
    api, blueprint, name = inventory.api, draft.blueprint, draft.blueprint.plan.name
    found, _ = together(lambda: inventory.look_for(name), lambda: check_cluster(inventory, draft))
    old = found[0] if found else None
    if old and not old.is_ours:
        raise foreign(old.root)
    if old and not replace:
        raise JobExistsError.of_job(name)
    prepare(api, draft)
    if old:  # It is left alone until the server has accepted the new one.
        try_root(api, draft.objects[0], blueprint.id)
        control.delete(api, old)
    created = create_all(
        api, draft.objects, lambda root: control.delete(api, Sighting(name, root, blueprint.layout, []))
    )
    if blueprint.via == "operator":
        _await_operator(api, created, notify)
    return created


def create_all(api: Api, objects: list[Object], take_back: Callable[[Object], None]) -> Object:
    root, *owned = objects
    created = _create(api, roots.held(root))
    try:
        roots.create_owned(partial(_create, api), created, owned)
        return roots.release(api, created, suspended=is_suspended(root))
    except BaseException:
        with suppress(OarlockError):
            take_back(created)
        raise


def try_root(api: Api, root: Object, free_name: str) -> None:
    _create(api, root | {"metadata": root["metadata"] | {"name": free_name}}, dry_run=True)


def prepare(api: Api, draft: Draft) -> None:
    """Make the accounts that it needs, and have the server check the pods that it would see only later."""
    _provide_accounts(api, draft)
    if draft.blueprint.via == "driver" and any(role.template for role in draft.blueprint.plan.roles):
        in_parallel(lambda pod: _try_pod(api, pod), sample_pods(draft.objects))


def server_version(api: Api) -> tuple[tuple[int, ...], str]:
    text = str(api.call("GET", "/version").get("gitVersion"))
    return tuple(map(int, re.findall(r"\d+", text)[:2])), text


def check_cluster(inventory: Inventory, draft: Draft) -> None:
    api, blueprint, root = inventory.api, draft.blueprint, draft.objects[0]
    if blueprint.via == "operator":
        if kind_of(root) not in inventory.custom_kinds:
            problem = (
                f"the cluster of {api.access.title} has no {root['kind']} CRD. Leave out --via operator, or have "
                "its operator installed."
            )
            raise InvalidJobError(("via",), problem)
        return
    version, text = server_version(api)
    if version < OLDEST:
        oldest = ".".join(map(str, OLDEST))
        raise BackendError(
            f"Kubernetes {text} of {api.access.title} is too old: Oarlock needs {oldest}. "
            "Upgrade, or use --via operator."
        )
    if (kind := gang.group_kind(blueprint)) and not api.unless_missing("GET", f"/apis/{kind.api_version}"):
        problem = f"needs the PodGroup of {kind.api_version}, which the cluster lacks. Check --scheduler."
        raise InvalidJobError(("placement", "gang"), problem)


def _provide_accounts(api: Api, draft: Draft) -> None:
    missing = [account for account in draft.accounts() if not api.get(ACCOUNTS, account.name)]
    objects = [item for account in missing for item in account.objects()]
    try:
        for item in objects:
            api.create(item)
    except ApiError as error:
        if error.code not in (403, 404):
            raise
        if error.code == 404:
            raise no_namespace(api) from None
        need = f"With {draft.blueprint.driver_reason}, the job needs a driver"
        need = need if missing == [rights.DRIVER] else "A cron needs a pod that starts its runs"
        manifests = "---\n".join(map(to_yaml, objects))
        raise BackendError(
            f"{need}, and you may not give that its rights. An admin of the namespace applies this once:\n\n"
            f"kubectl apply -n {api.namespace} -f - <<'END'\n{manifests}END"
        ) from None


def _try_pod(api: Api, pod: Object) -> None:
    with suppress(ApiError):  # Such as over a quota, which may have changed by then.
        _create(api, pod, dry_run=True)


def _create(api: Api, item: Object, *, dry_run: bool = False) -> Object:
    try:
        return api.create(item, dry_run=dry_run)
    except ApiError as error:
        if error.code == 409:
            there = api.get(kind_of(item), item["metadata"]["name"])
            if there and record.labels(there).keys() & {record.JOB, record.CRON_ID}:
                raise JobExistsError(
                    f"A job named {item['metadata']['name']!r} has just been submitted. Choose another name."
                ) from None
            raise foreign(item) from None
        if error.code == 404 and "namespaces" in error.message:
            raise no_namespace(api) from None
        if error.code in (400, 422):
            raise InvalidInputError(f"The cluster refuses the job: {error.message}") from None
        raise


def foreign(item: Object) -> JobExistsError:
    return JobExistsError(
        f"A {item['kind']} named {item['metadata']['name']!r} exists that Oarlock did not create, "
        "so it is never replaced. Choose another name."
    )


def _await_operator(api: Api, resource: Object, notify: Notify) -> None:
    deadline = time.monotonic() + _OPERATOR_PATIENCE
    while not operator_of(resource).is_answered(api.get(kind_of(resource), resource["metadata"]["name"]) or {}):
        if time.monotonic() > deadline:
            notify(f"The {resource['kind']} is created, but so far {NO_OPERATOR}. {hint_for(NO_OPERATOR)}")
            return
        time.sleep(0.1)
