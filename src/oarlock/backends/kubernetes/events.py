"""Kubernetes' events about a job's objects."""

from oarlock.backends.kubernetes.common.api import EVENTS, Api
from oarlock.backends.kubernetes.common.runs import moment
from oarlock.backends.kubernetes.inventory import Sighting
from oarlock.job.status import Event


def events_of(api: Api, sighting: Sighting) -> list[Event]:
    """Those of pods that are gone too, where their names show whose they were."""
    uids = {each["metadata"]["uid"] for each in (sighting.root, *sighting.pods)}
    prefixes = (f"{sighting.layout.id}-",) if sighting.is_ours else ()
    return [
        Event(
            moment(each.get("lastTimestamp") or each.get("eventTime") or each["metadata"]["creationTimestamp"]) or 0,
            f"{about.get('kind', '').lower()}/{about.get('name')}",
            each.get("reason", ""),
            each.get("message", ""),
            each.get("type") == "Warning",
        )
        for each in api.list(EVENTS)
        if (about := each["involvedObject"]).get("uid") in uids or about.get("name", "").startswith(prefixes)
    ]
