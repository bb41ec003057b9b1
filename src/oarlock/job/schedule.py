"""Define the part of a job that makes it a cron, which is started again and again."""

from typing import Annotated, Literal

from oarlock.core.cron_schedule import parse_deadline, parse_schedule, zone_name
from oarlock.job.options import Flag, checked, option
from oarlock.job.types import Count, Model


class Schedule(Model, frozen=True, kw_only=True):
    """A schedule says when the job runs. Each run is a job of its own."""

    cron: Annotated[
        str,
        checked(parse_schedule),
        option("When it runs, such as '30 2 * * mon-fri' or @daily.", Flag("--schedule", "CRON")),
    ]
    time_zone: Annotated[
        str, checked(zone_name), option("The zone of those times, such as Europe/Berlin.", Flag("--time-zone", "ZONE"))
    ] = "UTC"
    concurrency_policy: Annotated[
        Literal["Allow", "Forbid", "Replace"],
        option(
            "Whether a run starts beside one that has not finished, is skipped, or stops it.",
            Flag("--concurrency-policy", "Allow|Forbid|Replace"),
        ),
    ] = "Allow"
    deadline: Annotated[
        Annotated[str, checked(parse_deadline)] | None,
        option("Start nothing after this time, such as 2030-06-30T18:00:00Z.", Flag("--deadline", "TIME")),
    ] = None
    history_limit: Annotated[
        Count, option("How many finished runs are kept. Older ones are deleted.", Flag("--history-limit", "N"))
    ] = 10
