"""These functions make the cron named `job` fire without waiting for its schedule."""

import json


def start_tick(cluster, name):
    """Start a tick's pod now, as the CronJob would."""
    cluster.kubectl("create", "job", name, "--from=cronjob/job")


def make_tick_due(cluster, schedule="@every 1s"):
    """Change the schedule in the cron's record. By default, any tick that starts then finds a run due."""
    (cronjob,) = cluster.objects("cronjobs", "oarlock/cron")
    record = json.loads(cronjob["metadata"]["annotations"]["oarlock/cron"]) | {"schedule": schedule}
    cluster.kubectl("annotate", "--overwrite", "cronjob", "job", f"oarlock/cron={json.dumps(record)}")
