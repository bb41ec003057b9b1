import base64
import json
import re
import shlex

import pytest
from click.testing import CliRunner

from oarlock.cli.main import oarlock


@pytest.fixture
def cli(local):
    """Run a command line in this process."""

    def run(line, code=0, **options):
        result = CliRunner().invoke(oarlock, shlex.split(line), prog_name="oarlock", catch_exceptions=False, **options)
        assert code in (None, result.exit_code), result.output
        return result

    return run


@pytest.fixture
def arena(cli):
    """Run a command line as under `alias arena='oarlock --on kubernetes'`."""
    return lambda line, **options: cli(f"--on kubernetes {line}", **options)


@pytest.fixture
def sent(arena):
    """Return as text what a submit would create, and its notices, without the job as given or any random part."""

    def run(line):
        result = arena(f"submit --dry-run -o json {line}")
        objects = json.loads(result.stdout)["items"]
        for data in (each["data"] for each in objects if each["kind"] == "Secret"):
            data |= {key: base64.b64decode(value).decode(errors="replace") for key, value in data.items()}
            data |= {"job.json": "", "key": ""}
        return re.sub(r"(?<=job-)[0-9a-f]{5}\b|created\W+[0-9.]+", "", json.dumps(objects)), result.stderr

    return run
