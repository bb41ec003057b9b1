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
