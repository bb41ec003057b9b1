"""Read and manage the crons that Arena has made. Their own controller starts their runs."""

import re
from collections.abc import Iterator

from oarlock import formats
from oarlock.backends.kubernetes import control
from oarlock.core.cron import Cron
from oarlock.core.cron_schedule import CronSchedule
from oarlock.core.errors import InvalidInputError
from oarlock.core.text import printable
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api, in_parallel, optional
from oarlock.runtime.kubernetes.objects import Kind, Object, created_at, is_owned_by, kind_of, name_of, timestamp

_HISTORY_LIMIT = 10


class _CronWithoutTicks(Cron):
    """Neither Arena nor the resource checks a schedule, so it may be one that cannot be read."""

    def ticks(self, after: float) -> Iterator[int]:
        return iter(())


def job_kind_of(resource: Object) -> str | None:
    """Return the kind of its runs, if Oarlock knows that."""
    return formats.job_kind_of(_run_kind(resource))


def read(resource: Object) -> Cron:
    """Unless the schedule names a time zone, it has the controller's, which is taken to be UTC."""
    spec = resource["spec"]
    zoned = re.fullmatch(r"(?:CRON_)?TZ=(\S+) +(.*)", spec["schedule"])
    time_zone, schedule = map(printable, zoned.groups() if zoned else ("UTC", spec["schedule"]))
    problem = ""
    try:
        CronSchedule(schedule, time_zone, 0)
    except InvalidInputError as error:
        problem, time_zone, schedule = str(error), "UTC", printable(spec["schedule"])
    return (_CronWithoutTicks if problem else Cron)(
        name=name_of(resource),
        id=resource["metadata"]["uid"],
        kind=str(job_kind_of(resource)),
        schedule=schedule,
        time_zone=time_zone,
        concurrency_policy=printable(spec.get("concurrencyPolicy") or "Allow"),
        deadline=timestamp(spec.get("deadline")),
        history_limit=spec.get("historyLimit", _HISTORY_LIMIT),
        created=created_at(resource),
        suspended=bool(spec.get("suspend")),
        last_tick=timestamp((resource.get("status") or {}).get("lastScheduleTime")),
        note=problem,
    )


def set_suspended(api: Api, resource: Object, suspended: bool) -> None:
    api.patch(resource, {"spec": {"suspend": suspended}})


def delete(api: Api, resource: Object) -> None:
    """Its runs would go with their owner. So they first get, in its place, the label that our crons' runs have."""
    set_suspended(api, resource, True)
    runs = [run for run in optional(lambda: api.list(_run_kind(resource))) if is_owned_by(run, resource)]
    freed = {"metadata": {"ownerReferences": None, "labels": {keys.CRON: name_of(resource)}}}
    in_parallel(lambda run: api.patch(run, freed), runs)
    api.delete(resource)
    control.delete_arenas_note(api, name_of(resource), str(job_kind_of(resource)))


def _run_kind(resource: Object) -> Kind:
    return kind_of({"apiVersion": "", "kind": "", **(resource["spec"].get("template") or {})})
