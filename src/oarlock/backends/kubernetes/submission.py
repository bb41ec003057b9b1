"""Create a job's objects, so that whatever an interruption leaves has a root to be seen and deleted by."""

import copy
import re
import time
from contextlib import suppress

from oarlock.backends.kubernetes import control
from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import Api, ApiError, Kind, Object, in_parallel, kind_of, together
from oarlock.backends.kubernetes.inventory import Inventory, Sighting, no_namespace
from oarlock.backends.kubernetes.objects import gang
from oarlock.backends.kubernetes.objects.blueprint import Blueprint
from oarlock.backends.kubernetes.objects.helpers import driver_rights, sample_pods
from oarlock.backends.kubernetes.waiting import NO_OPERATOR, hint_for
from oarlock.errors import BackendError, InvalidInputError, InvalidJobError, JobExistsError, OarlockError
from oarlock.formats.document import to_yaml
from oarlock.formats.operated import is_suspended, operator_of, suspension
from oarlock.text import Notify

OLDEST = (1, 31)
"""The first with a Job's success policy on by default."""

ACCOUNTS = Kind("v1", "serviceaccounts")
_OPERATOR_PATIENCE = 3


def submit(
    inventory: Inventory, blueprint: Blueprint, objects: list[Object], notify: Notify, *, replace: bool
) -> Object:
    api, name, (root, *owned) = inventory.api, blueprint.plan.name, objects
    found, _ = together(lambda: inventory.look_for(name), lambda: _check_cluster(inventory, blueprint, root))
    old = found[0] if found else None
    if old and not old.is_ours:
        raise _foreign(old.root)
    if old and not replace:
        raise JobExistsError(f"A job named {name!r} exists. Choose another name, or add --replace to delete that one.")
    if blueprint.via == "driver":
        _provide_for_driver(api, blueprint)
        in_parallel(
            lambda pod: _try_pod(api, pod),
            sample_pods(objects) if any(role.template for role in blueprint.plan.roles) else [],
        )
    if old:  # It is left alone until the server has accepted the new one.
        _create(api, root | {"metadata": root["metadata"] | {"name": blueprint.id}}, dry_run=True)
        control.delete(api, old)

    held = copy.deepcopy(root)
    _merge(held, suspension(root, True) | record.annotate({record.UNFINISHED: "true"}))
    created = _create(api, held)
    try:
        owner = {"ownerReferences": [record.owner_reference(created)]}
        in_parallel(lambda each: _create(api, each | {"metadata": each["metadata"] | owner}), owned)
        # Kueue, if there is one, decides when it starts.
        release = {} if is_suspended(root) else suspension(root, False)
        created = api.patch(created, release | record.annotate({record.UNFINISHED: None})) or created
    except BaseException:
        with suppress(OarlockError):
            control.delete(api, Sighting(name, created, blueprint.layout, []))
        raise
    if blueprint.via == "operator":
        _await_operator(api, created, notify)
    return created


def server_version(api: Api) -> tuple[tuple[int, ...], str]:
    text = str(api.call("GET", "/version").get("gitVersion"))
    return tuple(map(int, re.findall(r"\d+", text)[:2])), text


def _check_cluster(inventory: Inventory, blueprint: Blueprint, root: Object) -> None:
    api = inventory.api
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


def _provide_for_driver(api: Api, blueprint: Blueprint) -> None:
    if api.get(ACCOUNTS, record.DRIVER_ACCOUNT):
        return
    try:
        for item in driver_rights():
            api.create(item)
    except ApiError as error:
        if error.code not in (403, 404):
            raise
        if error.code == 404:
            raise no_namespace(api) from None
        manifests = "---\n".join(map(to_yaml, driver_rights()))
        raise BackendError(
            f"With {blueprint.driver_reason}, the job needs a driver, and you may not give that its rights. "
            f"An admin of the namespace applies this once:\n\n"
            f"kubectl apply -n {api.namespace} -f - <<'END'\n{manifests}END"
        ) from None


def _try_pod(api: Api, pod: Object) -> None:
    """The server checks a Job's template, but would see the driver's only once the job is accepted."""
    with suppress(ApiError):  # Such as over a quota, which may have changed by then.
        _create(api, pod, dry_run=True)


def _create(api: Api, item: Object, *, dry_run: bool = False) -> Object:
    try:
        return api.create(item, dry_run=dry_run)
    except ApiError as error:
        if error.code == 409:
            there = api.get(kind_of(item), item["metadata"]["name"])
            if there and record.JOB in record.labels(there):
                raise JobExistsError(
                    f"A job named {item['metadata']['name']!r} has just been submitted. Choose another name."
                ) from None
            raise _foreign(item) from None
        if error.code == 404 and "namespaces" in error.message:
            raise no_namespace(api) from None
        if error.code in (400, 422):
            raise InvalidInputError(f"The cluster refuses the job: {error.message}") from None
        raise


def _foreign(item: Object) -> JobExistsError:
    return JobExistsError(
        f"A {item['kind']} named {item['metadata']['name']!r} exists that Oarlock did not create, "
        "so it is never replaced. Choose another name."
    )


def _merge(item: Object, changes: Object) -> None:
    for key, value in changes.items():
        if isinstance(value, dict):
            _merge(item.setdefault(key, {}), value)
        else:
            item[key] = value


def _await_operator(api: Api, resource: Object, notify: Notify) -> None:
    deadline = time.monotonic() + _OPERATOR_PATIENCE
    while not operator_of(resource).is_answered(api.get(kind_of(resource), resource["metadata"]["name"]) or {}):
        if time.monotonic() > deadline:
            notify(f"The {resource['kind']} is created, but so far {NO_OPERATOR}. {hint_for(NO_OPERATOR)}")
            return
        time.sleep(0.1)
