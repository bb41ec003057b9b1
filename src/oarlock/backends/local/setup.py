"""What runs once before a job's first attempt: fetching its code, and installing its requirements."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from oarlock.backends.local.folder import JobFolder
from oarlock.backends.local.launch import Launch, working_folder
from oarlock.job.plan import Plan
from oarlock.job.sync import plan_fetch

PURPOSES = {"sync": "fetch the code", "requirements": "install the requirements"}

_INSTALLER = Path(__file__).parent.with_name("install_requirements.py")


def setup_steps(plan: Plan, folder: JobFolder, submitter: Mapping[str, str]) -> list[Launch]:
    job, cwd = plan.job, working_folder(plan, folder, submitter)
    steps = []
    if job.sync:
        fetch = plan_fetch(job)
        steps += [Launch("sync", command, cwd, fetch.env) for command in fetch.commands]
    if job.requirements:
        file = Path(job.requirements)
        if job.code and file.is_relative_to(job.code) and (copy := folder.work / file.relative_to(job.code)).exists():
            file = copy
        path = job.env.get("PATH", submitter.get("PATH"))
        python = "python" if shutil.which("python", path=path) else "python3"
        steps.append(Launch("requirements", [python, str(_INSTALLER), str(folder.packages), str(file)], cwd, job.env))
    return steps


def make_way(plan: Plan, folder: JobFolder, submitter: Mapping[str, str]) -> None:
    """Make the working folder, which a snapshot lacks if it was empty, and clear an interrupted clone from it."""
    cwd = working_folder(plan, folder, submitter)
    if plan.job.sync and plan.job.sync.mode == "git":
        shutil.rmtree(cwd / plan_fetch(plan.job).target, ignore_errors=True)
    cwd.mkdir(parents=True, exist_ok=True)
