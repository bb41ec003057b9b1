"""Kubeflow's operator was recorded giving these variables to the replicas of these jobs."""

from pathlib import Path

import yaml

from oarlock.job.reading import read_job
from tests.support import ROOT

RECORDS = yaml.safe_load(Path(ROOT, "tests/data/operator-variables.yaml").read_text())


def job_and_variables(case):
    """Return the job and each replica's variables, with `auto` resolved to a number as Oarlock does it."""
    variables = {
        replica: {key: "1" if (key, value) == ("PET_NPROC_PER_NODE", "auto") else value for key, value in env.items()}
        for replica, env in RECORDS[case]["variables"].items()
    }
    return read_job({"name": "j", "command": "true", **RECORDS[case]["job"]}), variables
