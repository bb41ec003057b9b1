"""Kubernetes' events about a job's objects."""

from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.status import notification_event
from oarlock.job.status import Event
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import EVENTS, annotations_of, timestamp


def events_of(api: Api, objects: JobObjects) -> list[Event]:
    """Return the job's events, including those of deleted pods whose names show that they were the job's."""
    uids = {each["metadata"]["uid"] for each in (objects.root, *objects.pods)}
    prefixes = (f"{objects.layout.id}-",) if objects.is_ours else ()
    events = [
        Event(
            timestamp(each.get("lastTimestamp") or each.get("eventTime") or each["metadata"]["creationTimestamp"]) or 0,
            f"{about.get('kind', '').lower()}/{about.get('name')}",
            each.get("reason", ""),
            each.get("message", ""),
            each.get("type") == "Warning",
        )
        for each in api.list(EVENTS)
        if (about := each["involvedObject"]).get("uid") in uids or about.get("name", "").startswith(prefixes)
    ]
    noted = annotations_of(objects.root)
    if report := noted.get(keys.NOTIFICATION):
        ended_at = float(noted.get(keys.ENDED, 0)) or max((event.time for event in events), default=0)
        events.append(notification_event(objects.name, ended_at, report))
    return events
