"""Where a replica finds Oarlock's folders in its pod."""

import posixpath

from oarlock.formats.pod_writer import working_folder
from oarlock.job.plan import Plan, RolePlan
from oarlock.job.services import SharedFolder

RUN, STORAGE = "/oarlock/run", "/oarlock/storage"


def scratch(role: RolePlan) -> str:
    return role.scratch or f"{RUN}/scratch"


def output(plan: Plan) -> str:
    return f"{STORAGE if plan.job.storage else RUN}/output"


def shared_path(shared: SharedFolder, plan: Plan, role: RolePlan) -> str:
    if not (given := shared.cluster_path):
        return f"{output(plan)}/{shared.in_output}"
    return given if "://" in given else posixpath.normpath(posixpath.join(working_folder(plan.job, role) or "", given))


def common_variables(plan: Plan, role: RolePlan) -> dict[str, str]:
    """Return those of Oarlock's variables that are the same for all replicas of the role."""
    logdir = shared_path(plan.logdir, plan, role)
    return {"OARLOCK_JOB": plan.name, "OARLOCK_OUTPUT_DIR": output(plan), "OARLOCK_LOGDIR": logdir}
