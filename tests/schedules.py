"""The tests of crons share these."""

NEVER = "0 0 29 2 *"


def tick_of(run):
    """Return the Unix time for which a cron's run was scheduled, which ends its name."""
    return int(run.name.rpartition("-")[2])
