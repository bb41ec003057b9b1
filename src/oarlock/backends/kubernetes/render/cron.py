"""The objects of a cron: a CronJob for its ticks, their code, and the objects of a run in Secrets."""

import msgspec

from oarlock.backends.kubernetes.render import runtime_files
from oarlock.backends.kubernetes.render.accounts import Account
from oarlock.backends.kubernetes.render.context import RenderContext, label_field
from oarlock.backends.kubernetes.render.helpers import helper_template
from oarlock.backends.kubernetes.render.payload import pieces, secret
from oarlock.core.cron import Cron
from oarlock.job.model import Job
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.job_template import pack
from oarlock.runtime.kubernetes.objects import Object

_STARTING_SECONDS = 900


def render_cron(
    cron: Cron, job: Job | None, context: RenderContext, run: list[Object], account: Account
) -> list[Object]:
    """Return the cron's objects, the CronJob first. `run` holds the objects of one run. A pipeline has no `job`."""
    stem = f"{cron.name}-cron-{cron.id[:5]}"
    labels = {**keys.MANAGED_BY, keys.CRON: cron.name, keys.CRON_ID: cron.id}
    contents = {f"{stem}-{at}": {f"{keys.RUN_KEY}{at:02}": piece} for at, piece in enumerate(pieces(pack(run)))}
    sources = [runtime_files.volume_source(stem), *({"secret": {"name": name}} for name in contents)]
    template = helper_template(context, [*runtime_files.command("cron_tick"), cron.name], sources, account.name, labels)
    own_name = {"fieldRef": {"fieldPath": label_field("batch.kubernetes.io/job-name")}}
    template["spec"]["containers"][0]["env"] = [{"name": "OARLOCK_ROOT", "valueFrom": own_name}]
    tick = {"activeDeadlineSeconds": _STARTING_SECONDS, "podReplacementPolicy": "Failed", "template": template}
    spec = {
        "schedule": cron.times.cronjob_schedule(),
        "timeZone": cron.time_zone,
        "suspend": cron.suspended,
        "successfulJobsHistoryLimit": 0,
        "failedJobsHistoryLimit": 1,
        "jobTemplate": {"metadata": {"labels": labels}, "spec": tick},
    }
    annotations = (job.annotations if job else {}) | {keys.CRON: cron.encode()}
    metadata = {"name": cron.name, "labels": context.job.labels | labels, "annotations": annotations}
    contents |= {stem: {keys.JOB_KEY: msgspec.json.encode(job)}} if job else {}
    return [
        {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": metadata, "spec": spec},
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": stem, "labels": labels},
            "data": runtime_files.code(),
        },
        *(secret({"name": name, "labels": labels}, data) for name, data in contents.items()),
    ]
