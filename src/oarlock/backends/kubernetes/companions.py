"""Create the objects that stand beside a job in its file. They belong to no job, so nothing here changes one."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from oarlock.backends.kubernetes.observe.inventory import no_namespace
from oarlock.core.errors import BackendError, InvalidJobError, OarlockError
from oarlock.core.text import MASK, Notify, quote, spelling_hint
from oarlock.job.companions import TEXT_FIELDS, is_secret, left_out_notice, moved_to, namespace_of, title, titles
from oarlock.job.plan import Plan
from oarlock.job.undo import all_or_nothing
from oarlock.runtime.kubernetes.api import Api, ApiError
from oarlock.runtime.kubernetes.objects import Kind, Object, name_of


class _Companion(NamedTuple):
    at: int
    """Its position among the job's objects."""
    item: Object
    kind: Kind
    api: Api
    """A client for the namespace that it names."""

    def error(self, problem: str, *field: str) -> InvalidJobError:
        return InvalidJobError(("objects", self.at, *field), problem)


def without_companions(plan: Plan) -> Plan:
    """Return the plan as it is rendered and stored."""
    return replace(plan, job=replace(plan.job, objects=[]))


def preview(objects: list[Object], namespace: str | None, notify: Notify) -> list[Object]:
    """Return the objects that a dry run shows."""
    if objects:
        notify(f"The objects beside the job are created only if its namespace lacks them: {titles(objects)}.")
    if secrets := list(filter(is_secret, objects)):
        notify(left_out_notice(secrets, "To keep their values secret, a dry run"))
    shown = (each for each in objects if not is_secret(each))
    return [moved_to(each, namespace) if namespace and not namespace_of(each) else each for each in shown]


@contextmanager
def provided(api: Api, objects: list[Object], notify: Notify) -> Iterator[None]:
    """Create the objects that the namespace lacks, and delete just those again if the block fails."""
    companions = list(_look_up(api, objects))
    presence = {each.at: _exists(each) for each in companions}
    missing = [each for each in companions if not presence[each.at] and _is_local(api, each)]
    for each in companions:
        if presence[each.at] is False and not _is_local(api, each):
            place = f"is for namespace {each.api.namespace}" if each.kind.namespaced else "is for the whole cluster"
            raise each.error(
                f"{title(each.item)} {place} and does not exist. Oarlock creates objects only in the job's namespace, "
                f"{api.namespace}. Create this one with kubectl first."
            )
    for each in missing:
        with suppress(ApiError):  # One that needs another of them may be refused only until that exists.
            _create(each, dry_run=True)
    with all_or_nothing() as undo:
        created = set()
        for each in missing:
            try:
                undo.callback(_take_back, each, _create(each), notify)
                created.add(each.at)
            except ApiError as error:
                if error.code == 409:
                    presence[each.at] = True
                elif error.code != 403 or presence[each.at] is False:  # Else an admin may have created it.
                    raise _not_created(each, error) from None
        yield
    unknown = {at for at, is_there in presence.items() if is_there is None} - created
    for places, words in (
        (created, "Created beside the job, and kept when it is deleted"),
        ({at for at, is_there in presence.items() if is_there}, "Already in the cluster, and left unchanged"),
        (unknown, "Not created, and you may not read whether they exist"),
    ):
        if places:
            notify(f"{words}: {titles(objects[at] for at in sorted(places))}.")


def _look_up(api: Api, objects: list[Object]) -> Iterator[_Companion]:
    """Ask the cluster for each kind's plural and scope, which its name does not tell."""

    @cache
    def kinds_in(version: str) -> dict[str, Kind]:
        listed = api.call_unless_missing("GET", f"/{'apis' if '/' in version else 'api'}/{version}") or {}
        whole = (each for each in listed.get("resources", ()) if "/" not in each["name"])
        return {each["kind"]: Kind(version, each["name"], each["namespaced"]) for each in whole}

    for at, item in enumerate(objects):
        if not (kinds := kinds_in(version := item["apiVersion"])):
            problem = f"{quote(version)} is not served by this cluster. Correct it, or have the kind's CRD installed."
            raise InvalidJobError(("objects", at, "apiVersion"), problem)
        if item["kind"] not in kinds:
            problem = f"{quote(item['kind'])} is not a kind of {version}. {spelling_hint(item['kind'], kinds)}"
            raise InvalidJobError(("objects", at, "kind"), problem)
        namespace = namespace_of(item) or api.namespace
        yield _Companion(
            at, item, kinds[item["kind"]], api if namespace == api.namespace else Api(api.access, namespace)
        )


def _is_local(api: Api, companion: _Companion) -> bool:
    """Return whether the object is in the job's namespace. Submitting a job changes nothing outside that."""
    return companion.kind.namespaced and companion.api.namespace == api.namespace


def _exists(companion: _Companion) -> bool | None:
    """Return None if the user may not know."""
    try:
        there = companion.api.get(companion.kind, name_of(companion.item))
    except ApiError as error:
        if error.code != 403:
            raise
        return None
    if there and "deletionTimestamp" in there["metadata"]:
        raise companion.error(f"{title(companion.item)} is being deleted. Submit the job once it is gone.")
    return there is not None


def _create(companion: _Companion, *, dry_run: bool = False) -> Object:
    api, item = companion.api, companion.item
    try:
        return api.call(
            "POST", api.path(companion.kind), {"fieldValidation": "Strict", "dryRun": dry_run and "All"}, item
        )
    except ApiError as error:
        if error.code in (400, 422):
            problem = f"The cluster refuses {title(item)}: {_masked(error.message, item).rstrip('.')}. Correct it."
            raise companion.error(problem) from None
        raise


def _not_created(companion: _Companion, error: ApiError) -> OarlockError:
    if error.code == 404 and "namespaces" in error.message:
        return no_namespace(companion.api)
    message = _masked(error.message, companion.item).rstrip(".")
    fix = " Have an admin of the namespace create it." if error.code == 403 else ""
    return BackendError(f"Cannot create {title(companion.item)}, which is beside the job: {message}.{fix}")


def _take_back(companion: _Companion, created: Object, notify: Notify) -> None:
    options = {"propagationPolicy": "Background", "preconditions": {"uid": created["metadata"]["uid"]}}
    try:
        companion.api.call_unless_missing("DELETE", companion.api.path(companion.kind, name_of(created)), body=options)
        notify(f"{title(created)} was created for the job, and is taken back.")
    except OarlockError as error:
        notify(f"{title(created)} was created for the job, and could not be deleted again: {error}")


def _masked(message: str, item: Object) -> str:
    """Remove a Secret's values from the cluster's message. An admission policy may quote them, encoded or not."""
    forms: set[str] = set()
    for field in TEXT_FIELDS["Secret"] if is_secret(item) else ():
        for value in (item.get(field) or {}).values():
            content = base64.b64decode(value) if field == "data" else value.encode()
            forms |= {
                base64.b64encode(content).decode(),
                *map(str.strip, content.decode(errors="replace").splitlines()),
            }
    for form in sorted(filter(None, forms), key=len, reverse=True):
        message = message.replace(form, MASK)
    return message
