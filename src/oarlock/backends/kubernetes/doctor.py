"""Check what a cluster and namespace offer this user, and say which features cannot work there."""

import re
from collections.abc import Iterator

from oarlock.backends.kubernetes.modes.base import OLDEST_KUBERNETES, server_version
from oarlock.backends.kubernetes.observe.inventory import Inventory, plural_of
from oarlock.backends.kubernetes.render import accounts
from oarlock.core.errors import BackendError
from oarlock.core.text import join_words
from oarlock.job.status import Check
from oarlock.runtime.kubernetes.api import Api, in_parallel, optional
from oarlock.runtime.kubernetes.objects import DEPLOYMENTS, SERVICE_ACCOUNTS
from oarlock.runtime.kubernetes.operators import DEPLOYMENT_NAME

_WRITE = "create,list,patch,delete"
# Each entry lists rights, as VERBS GROUP/RESOURCE with a * for all namespaces, and what fails without them.
_RIGHTS = {
    "jobs": (
        [
            f"{_WRITE} batch/jobs",
            f"{_WRITE} /configmaps",
            f"{_WRITE} /secrets",
            f"{_WRITE} /services",
            "list,watch,delete /pods",
        ],
        "No job can be submitted. Ask for the edit role in this namespace.",
    ),
    "logs": (["get /pods/log"], "No logs, and why knows less."),
    "attach and storage": (
        ["create,get /pods/exec", "create /pods"],
        "No attach, no cp, and no logs once pods are gone.",
    ),
    "services": (["create apps/deployments", "create,get /pods/portforward"], "No --tensorboard."),
    "events": (["list /events"], "why cannot name a quota, a rejected pod or a missing volume."),
    "nodes": (["list /nodes*", "list /pods*"], "why cannot say how much the nodes have free."),
    "all namespaces": (["list batch/jobs*", "list /pods*"], "No list -A."),
}
_ADD_ONS = {
    "Kueue": ("kueue.x-k8s.io", "A job with --queue-name waits for ever."),
    "Volcano": ("scheduling.volcano.sh", "No --gang with --scheduler volcano."),
    "scheduler-plugins": ("scheduling.x-k8s.io", "No --gang with another scheduler."),
}


def checks(inventory: Inventory) -> Iterator[Check]:
    api = inventory.api
    try:
        version, text = server_version(api)
        groups = {group["name"] for group in api.call("GET", "/apis")["groups"]}
    except BackendError as error:
        yield Check("connection", False, str(error).rstrip("."), "Nothing works.", essential=True)
        return
    yield Check(
        "connection", True, f"{api.access.title} at {api.access.server}, namespace {api.namespace}", essential=True
    )
    yield _check(
        "version",
        version >= OLDEST_KUBERNETES,
        text,
        f"Only --via operator works before {'.'.join(map(str, OLDEST_KUBERNETES))}.",
    )
    for name, (needs, cost) in _RIGHTS.items():
        lacking = _lacking(api, needs)
        check = _check(
            name, not lacking, f"you may not {join_words(lacking, 'or', most=4)}" if lacking else "allowed", cost
        )
        check.essential = name == "jobs"
        yield check
    yield _account(api, "driver", accounts.DRIVER, "No retries, starting timeout, elastic jobs or unlike roles")
    yield _account(api, "cron", accounts.CRON, "No schedules")
    yield _account(api, "workflows", accounts.WORKFLOW, "No sweeps or pipelines")
    yield _operator(inventory)
    for name, (group, cost) in _ADD_ONS.items():
        yield _check(name, group in groups, "its CRDs are installed" if group in groups else "not installed", cost)


def _check(name: str, ok: bool, found: str, cost: str) -> Check:
    return Check(name, ok, found, "" if ok else cost)


def _lacking(api: Api, needs: list[str]) -> list[str]:
    def refusal(need: tuple[str, str]) -> str:
        verb, what = need
        group, resource, subresource = [*what.rstrip("*").split("/"), ""][:3]
        namespace = "" if what.endswith("*") else api.namespace
        asked = {"verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace}
        review = {"spec": {"resourceAttributes": asked}}
        answer = api.call("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", body=review)
        return "" if answer["status"]["allowed"] else f"{verb} {resource}/{subresource}".rstrip("/")

    each = [(verb, need.split()[1]) for need in needs for verb in need.split()[0].split(",")]
    return list(filter(None, in_parallel(refusal, each)))


def _account(api: Api, name: str, account: accounts.Account, cost: str) -> Check:
    if any(optional(lambda: [api.get(SERVICE_ACCOUNTS, account.name)])):
        return Check(name, True, f"its account {account.name} is there")
    may = not _lacking(api, ["create rbac.authorization.k8s.io/roles", "create rbac.authorization.k8s.io/rolebindings"])
    found = "submit will create its Role" if may else "it has no Role, and you may not create one"
    return _check(name, may, found, f"{cost}, until an admin applies what submit prints.")


def _operator(inventory: Inventory) -> Check:
    custom, cost = inventory.writable_kinds, "No --via operator."
    kinds = list(map(plural_of, custom))
    if not kinds:
        return Check("operators", False, "not installed", cost)
    found, api = f"CRDs for {join_words(sorted(kinds))}", inventory.api
    if lacking := _lacking(api, [f"create {kind.api_version.partition('/')[0]}/{kind.plural}" for kind in custom]):
        return Check("operators", False, f"{found}, but you may not {join_words(lacking, 'or', most=3)}", cost)
    if _lacking(api, ["list apps/deployments*"]):
        return Check("operators", True, f"{found}; you may not see whether they run")
    operators = api.list(DEPLOYMENTS, everywhere=True)
    operators = [each for each in operators if re.search(DEPLOYMENT_NAME, each["metadata"]["name"])]
    runs = any(each.get("status", {}).get("readyReplicas") for each in operators)
    found += "; one runs" if runs else "; no running Deployment of one was found"
    return _check("operators", runs, found, "Jobs sent with --via operator may never start.")
