"""Start, change and delete services in a cluster."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import msgspec
from msgspec.structs import replace

from oarlock.backends.kubernetes import control, submission
from oarlock.backends.kubernetes.models.claim import open_claim
from oarlock.backends.kubernetes.namespace import Namespace
from oarlock.backends.kubernetes.render.payload import Earlier, stored_job
from oarlock.backends.kubernetes.serving import pods, record, split, writing
from oarlock.backends.kubernetes.serving.editing import edited
from oarlock.backends.kubernetes.serving.inventory import ServiceObjects, find_services, is_served
from oarlock.backends.kubernetes.serving.render import for_group, render_service
from oarlock.backends.kubernetes.serving.status import status_of
from oarlock.backends.kubernetes.survey import survey_helper
from oarlock.backends.protocols import Connection, LogQuery, Original, Place, StoredService
from oarlock.core.errors import InvalidInputError, InvalidJobError, JobExistsError, OarlockError, ServiceNotFoundError
from oarlock.core.text import Notify, join_words, pluralize
from oarlock.job.model import Mount
from oarlock.job.provenance import Origin
from oarlock.job.serving import Service
from oarlock.job.serving_plan import ServicePlan
from oarlock.job.serving_status import NAME_LABEL, NOTEBOOK, ServiceStatus
from oarlock.job.status import LogLine
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api, ApiError, in_parallel
from oarlock.runtime.kubernetes.objects import CONFIG_MAPS, SECRETS, SERVICES, kind_of, labels_of, name_of, secret_data

_NOTEBOOKS = "notebooks"


class KubernetesServices:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace

    @property
    def _api(self) -> Api:
        return self._namespace.api

    def work_folder(self, notebook: str, claim: str | None) -> tuple[str, Mount | None]:
        path = f"{keys.SHARED_CLAIM}/{keys.STORAGE_ROOT}/{_NOTEBOOKS}/{notebook}"
        return path, Mount(claim=claim, path=keys.SHARED_CLAIM) if claim else None

    def remove_work_folder(self, notebook: str, place: Place) -> None:
        with open_claim(self._namespace, place, may_write=True) as claim:
            b"".join(claim.run("remove", f"{_NOTEBOOKS}/{notebook}"))

    def preview(self, plan: ServicePlan, notify: Notify) -> list[dict[str, Any]]:
        objects = render_service(plan, _new_uid(plan), self._namespace.helper, notify, is_preview=True)
        return submission.in_namespace([*objects, *split.mesh_objects(plan)], self._namespace.chosen)

    def start(
        self, plan: ServicePlan, notify: Notify, *, replacing: Sequence[ServiceStatus], like: Original | None
    ) -> None:
        api, inventory = self._api, self._namespace.inventory
        earlier = submission.earlier_job(api, inventory.find(like.name), like) if like else None
        root, *owned = render_service(plan, _new_uid(plan), survey_helper(self._namespace)[0], notify, earlier)
        old = [self._find(each) for each in replacing]
        if plan.service.enable_istio and not is_served(inventory, split.ISTIO):
            raise InvalidJobError(("enable_istio",), f"needs Istio, which the cluster of {api.access.title} lacks.")
        in_parallel(
            partial(writing.check, inventory, plan, old), [each for each in owned if not writing.is_of_revision(each)]
        )
        for objects in old:
            writing.delete(self._api, objects)
        try:
            created = api.create(root)
        except ApiError as error:
            taken = JobExistsError(f"{plan.title} has just been started by another command.")
            raise (taken if error.code == 409 else error) from None
        try:
            writing.create(self._api, created, owned)
            for each in (each for each in split.mesh_objects(plan) if not api.get(kind_of(each), name_of(each))):
                api.create(each)
        except BaseException:
            with suppress(OarlockError):
                api.delete(created)
            raise

    def all(self, name: str | None = None, *, everywhere: bool = False) -> list[ServiceStatus]:
        inventory = self._namespace.inventory
        warnings = cache(partial(inventory.warnings, everywhere=everywhere))
        return [status_of(each, warnings) for each in find_services(inventory, name, everywhere=everywhere)]

    def stored(self, status: ServiceStatus) -> StoredService | None:
        if not (root := self._find(status).root):
            return None
        data = secret_data(self._api.get(SECRETS, record.record_of(root).revision))

        def under(prefix: str) -> dict[str, bytes]:
            return {key.removeprefix(prefix): value for key, value in data.items() if key.startswith(prefix)}

        service = record.service_of(data, status.title)
        service = replace(service, replicas=status.desired) if status.endpoints and status.kind != "kserve" else service
        secrets = {name: os.fsdecode(value) for name, value in under(record.SECRET_PREFIX).items()}
        return StoredService(service, under(record.FILE_PREFIX), secrets)

    def update(self, status: ServiceStatus, plan: ServicePlan, notify: Notify, fresh: frozenset[str]) -> None:
        api, objects = self._api, self._find(status)
        assert objects.root
        before = record.record_of(objects.root)
        data, code = secret_data(*api.list(SECRETS, f"{keys.ID}={before.revision}")), plan.replica.job.code
        like = Original(status.name, code=bool(code) and code not in fresh, output=False, fresh=fresh)
        earlier = Earlier(like, stored_job(data, status.title), Origin(), data)
        root, *owned = render_service(plan, status.uid, survey_helper(self._namespace)[0], notify, earlier)
        running = [each for each in owned if not writing.is_of_revision(each) and each["kind"] != "Service"]
        in_parallel(partial(writing.check, self._namespace.inventory, plan, [objects]), running)
        if before.is_grouped:
            notify("The pods of a distributed service restart together, so it does not answer until they are ready.")
        writing.create(self._api, objects.root, [each for each in owned if writing.is_of_revision(each)])
        writing.apply(self._api, objects, running)
        api.patch(objects.root, {"metadata": {"labels": labels_of(root)}, "data": root["data"]})
        in_use = {labels_of(each).get(keys.ID) for each in (*objects.pods, *owned)} | {before.revision}
        unused = f"{keys.SERVING}={status.uid},{keys.ID},{keys.ID} notin ({','.join(filter(None, in_use))})"
        control.delete_all(api, [CONFIG_MAPS, SECRETS], unused)

    def edit(self, status: ServiceStatus, changes: Service, flags: Mapping[str, object]) -> None:
        workload = self._find(status).first
        writing.put(self._api, workload, lambda now: edited(now, changes, flags))

    def scale(self, status: ServiceStatus, replicas: int) -> None:
        objects = self._find(status)
        if not objects.root:
            self.edit(status, Service(replicas=replicas), {})
            return
        stored = replace(record.record_of(objects.root), replicas=replicas)
        if stored.is_grouped:
            first = [each for each in objects.workloads if labels_of(each)[record.GROUP_LABEL] == "0"]
            groups = range(max(replicas, 1))
            writing.apply(
                self._api, objects, [for_group(each, at, runs=at < replicas) for each in first for at in groups]
            )
        elif status.kind == NOTEBOOK:
            writing.apply(self._api, objects, [])
        else:
            in_parallel(lambda each: self._api.patch(each, {"spec": {"replicas": replicas}}), objects.workloads)
        self._api.patch(objects.root, {"data": {record.RECORD_KEY: msgspec.json.encode(stored).decode()}})

    def split(self, versions: Sequence[tuple[ServiceStatus, int]], notify: Notify) -> str:
        api, first = self._api, versions[0][0]
        weights, name = {status.version: weight for status, weight in versions}, first.name
        if len({status.endpoints[0].port for status, _ in versions}) > 1:
            raise InvalidInputError(
                f"The versions of {name} listen on different ports, so they cannot share an address."
            )
        if (there := api.get(SERVICES, name)) and labels_of(there).get(NAME_LABEL) != name:
            raise submission.foreign_object_error(there)
        objects = [split.shared_service(name, {status.kind for status, _ in versions}, first.endpoints[:1], weights)]
        if is_served(self._namespace.inventory, split.ISTIO):
            objects += split.istio_routes(
                name, weights, is_exposed=bool(api.get(split.GATEWAYS, split.gateway_name(name)))
            )
        else:
            self._split_by_replicas(versions, notify)
        for each in objects:
            split.write(api, each)
        return f"http://{name}.{api.namespace}.svc:{first.endpoints[0].port}"

    def logs(self, status: ServiceStatus, instance: str, query: LogQuery) -> Iterator[LogLine]:
        return pods.read_log(self._api, instance, query)

    def attach(self, status: ServiceStatus, instance: str, command: Sequence[str], container: str | None) -> int:
        return pods.attach(self._api, instance, command, container)

    def connector(self, status: ServiceStatus) -> Callable[[], Connection]:
        return partial(pods.connect, self._api, status)

    def delete(self, status: ServiceStatus) -> None:
        writing.delete(self._api, self._find(status))
        if all(each.kind == NOTEBOOK for each in find_services(self._namespace.inventory, status.name)):
            kinds = [kind for kind in split.SPLIT_KINDS if is_served(self._namespace.inventory, kind.api_version)]
            control.delete_all(self._api, kinds, f"{NAME_LABEL}={status.name},{keys.PART}={split.SPLIT_PART}")

    def _split_by_replicas(self, versions: Sequence[tuple[ServiceStatus, int]], notify: Notify) -> None:
        counts = split.replicas_for([weight for _, weight in versions], sum(status.desired for status, _ in versions))
        for (status, _), count in sorted(zip(versions, counts, strict=True), key=lambda each: -each[1]):
            if count != status.desired:
                self.scale(status, count)
        shares = (
            f"{status.version} {count / sum(counts):.0%} ({pluralize(count, 'replica')})"
            for (status, _), count in zip(versions, counts, strict=True)
        )
        notify(
            f"Without Istio, connections are shared by replicas. The real shares are {join_words(shares)}. "
            "For finer ones, add replicas and split again."
        )

    def _find(self, status: ServiceStatus) -> ServiceObjects:
        for each in find_services(self._namespace.inventory, status.name):
            if (each.version, each.kind) == (status.version, status.kind):
                return each
        raise ServiceNotFoundError(f"{status.title} has just been deleted.")


def _new_uid(plan: ServicePlan) -> str:
    return f"{plan.name}-{os.urandom(3).hex()[:5]}"
