"""Where a workflow's record, plans and runner are kept in a cluster. Its root owns all of them, and its children."""

import json
from collections.abc import Iterator
from itertools import count

from oarlock.core.errors import BackendError
from oarlock.core.workflows.record import Workflow
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import (
    CONFIG_MAPS,
    SECRETS,
    Kind,
    Object,
    annotate,
    annotations_of,
    is_being_deleted,
    labels_of,
    name_of,
    owner_reference,
    secret_data,
)

HEAD_KEY, RUNNER_KEY, PAGE_KEY, PLAN_KEY = "record.json", "runner.json", "children.json", "objects"
ROOTS = f"{keys.WORKFLOW_ID},{keys.PART}=record"
"""This selects the roots of workflows."""


def root_name(name: str) -> str:
    """The dot keeps it apart from every name that a job's objects have."""
    return f"{name}.workflow"


def selector(root: Object, part: str = "") -> str:
    """Select the objects that the root owns, or those that are that part of it."""
    return f"{keys.WORKFLOW_ID}={labels_of(root)[keys.WORKFLOW_ID]}" + (f",{keys.PART}={part}" if part else "")


def plan_name(workflow_id: str, step: int, piece: int) -> str:
    return f"{workflow_id}.step-{step}-{piece}"


def runner_name(workflow: Workflow) -> str:
    """Each round has its own, so that a runner that is leaving cannot take its successor with it."""
    return f"{workflow.id}-run{workflow.round}"


def find_root(api: Api, name: str) -> Object | None:
    root = api.get(CONFIG_MAPS, root_name(name))
    return root if root and keys.WORKFLOW_ID in labels_of(root) and not is_being_deleted(root) else None


def kinds_of(root: Object) -> list[Kind]:
    """Return, for each step, the kind of its jobs' roots."""
    return [Kind(*each) for each in json.loads(annotations_of(root)[keys.KINDS])]


def head_of(root: Object) -> Workflow:
    """Return the record without the children that are in pages."""
    return _decode(root, None)


def record_of(api: Api, root: Object) -> Workflow:
    return _decode(root, api)


def _decode(root: Object, api: Api | None) -> Workflow:
    def read_pages(wanted: int) -> list[str]:
        assert api
        pages = {name_of(each): each["data"][PAGE_KEY] for each in api.list(CONFIG_MAPS, selector(root, "page"))}
        return [pages[_page_name(root, number)] for number in range(wanted)]

    try:
        return Workflow.decode(root["data"][HEAD_KEY], read_pages if api else None)
    except (ValueError, LookupError, TypeError):
        raise BackendError(f"ConfigMap {name_of(root)} is damaged, or lacks a page. Delete it with kubectl.") from None


def save_head(api: Api, root: Object, workflow: Workflow, *, drops_stop: bool = False) -> Object | None:
    """Return the root, or None if it is gone. A root that has changed since it was read gives a 409."""
    patch = annotate({keys.STOPPED_REASON: None} if drops_stop else {}) | {"data": {HEAD_KEY: workflow.head()}}
    patch["metadata"]["resourceVersion"] = root["metadata"]["resourceVersion"]
    return api.patch(root, patch)


def save_page(api: Api, root: Object, number: int, text: str) -> None:
    page = {"apiVersion": "v1", "kind": "ConfigMap", "immutable": True, "data": {PAGE_KEY: text}}
    api.create(owned(root, page | {"metadata": {"name": _page_name(root, number), "labels": {keys.PART: "page"}}}))


def plan_pieces(api: Api, workflow: Workflow, step: int) -> Iterator[bytes]:
    for piece in count():
        if not (secret := api.get(SECRETS, plan_name(workflow.id, step, piece))):
            return
        yield secret_data(secret)[PLAN_KEY]


def runner_of(root: Object) -> Object:
    """Return the Deployment that runs the workflow's current round."""
    runner: Object = json.loads(root["data"][RUNNER_KEY])
    runner["metadata"]["name"] = name = runner_name(head_of(root))
    runner["spec"]["template"]["spec"]["containers"][0]["command"].append(name)
    runner["spec"]["selector"]["matchLabels"][keys.ATTEMPT] = str(head_of(root).round)
    runner["spec"]["template"]["metadata"]["labels"][keys.ATTEMPT] = str(head_of(root).round)
    return runner


def release(api: Api, root: Object) -> None:
    """Start the runner of a workflow whose other objects all exist."""
    api.create(owned(root, runner_of(root)))
    api.patch(root, annotate({keys.SUBMITTING: None}))


def owned(root: Object, item: Object) -> Object:
    """Return the object as one of the workflow's, which goes when the root does."""
    labels = labels_of(item) | {key: labels_of(root)[key] for key in (keys.WORKFLOW, keys.WORKFLOW_ID)}
    return item | {"metadata": item["metadata"] | {"labels": labels, "ownerReferences": [owner_reference(root)]}}


def _page_name(root: Object, number: int) -> str:
    return f"{labels_of(root)[keys.WORKFLOW_ID]}.page-{number}"
