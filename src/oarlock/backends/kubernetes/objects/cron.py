"""The objects of a cron: a CronJob for its ticks, their code, and the objects of a run in Secrets."""

import json
import zlib

import msgspec

from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import Object
from oarlock.backends.kubernetes.objects.blueprint import Blueprint
from oarlock.backends.kubernetes.objects.helpers import helper_template
from oarlock.backends.kubernetes.objects.payload import pieces, secret
from oarlock.backends.kubernetes.objects.programs import TICK
from oarlock.backends.kubernetes.objects.rights import cron_account
from oarlock.core.cron import Cron
from oarlock.job.model import Job

_STARTING_PATIENCE = 900


def holder_name(cron: Cron) -> str:
    """Of its ConfigMap, and of the Secret with its job."""
    return f"{cron.name}-cron-{cron.id[:5]}"


def assemble_cron(cron: Cron, job: Job, blueprint: Blueprint, run: list[Object]) -> list[Object]:
    """Its root first."""
    holder = holder_name(cron)
    labels = {"app.kubernetes.io/managed-by": "oarlock", record.CRON: cron.name, record.CRON_ID: cron.id}
    contents = {
        f"{holder}-{at}": {f"{record.RUN_KEY}{at:02}": piece}
        for at, piece in enumerate(pieces(zlib.compress(json.dumps(run).encode())))
    }
    sources = [TICK.source(holder), *({"secret": {"name": name}} for name in contents)]
    template = helper_template(blueprint, [*TICK.command, cron.name], sources, cron_account(run).name, labels)
    own_name = {"fieldRef": {"fieldPath": "metadata.labels['batch.kubernetes.io/job-name']"}}
    template["spec"]["containers"][0]["env"] = [{"name": "OARLOCK_ROOT", "valueFrom": own_name}]
    tick = {"activeDeadlineSeconds": _STARTING_PATIENCE, "podReplacementPolicy": "Failed", "template": template}
    spec = {
        "schedule": cron.timetable.alarm(),
        "timeZone": cron.time_zone,
        "suspend": cron.suspended,
        "successfulJobsHistoryLimit": 0,
        "failedJobsHistoryLimit": 1,
        "jobTemplate": {"metadata": {"labels": labels}, "spec": tick},
    }
    annotations = job.annotations | {record.CRON: cron.encode()}
    metadata = {"name": cron.name, "labels": job.labels | labels, "annotations": annotations}
    contents[holder] = {record.JOB_KEY: msgspec.json.encode(job)}
    return [
        {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": metadata, "spec": spec},
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": holder, "labels": labels}, "data": TICK.code()},
        *(secret({"name": name, "labels": labels}, data) for name, data in contents.items()),
    ]
