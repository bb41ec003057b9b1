"""A package loads its heavy parts on first use, and a command loads only what it needs."""

import ast
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["builders", "cli.views", "client", "formats", "server"])
def test_a_package_offers_every_name_that_it_declares_to_type_checkers(name):
    package = import_module(f"oarlock.{name}")
    (block,) = (node for node in ast.parse(Path(package.__file__).read_text()).body if isinstance(node, ast.If))
    for statement in block.body:
        for alias in statement.names:
            assert getattr(package, alias.name) is getattr(import_module(statement.module), alias.name)
    assert not hasattr(package, "anything_else")


@pytest.mark.parametrize("line", ["--version", "--help", "list", "get x", "logs x"])
def test_a_quick_command_loads_nothing_that_submits_and_no_other_command(line):
    program = "import atexit, sys, oarlock.__main__ as m; atexit.register(lambda: print(*sys.modules)); m.main()"
    done = subprocess.run([sys.executable, "-c", program, *line.split()], capture_output=True, text=True)
    loaded = set(done.stdout.splitlines()[-1].split())
    commands = {name.rpartition(".")[2] for name in loaded if name.startswith("oarlock.cli.commands.")}
    assert commands == (set() if line.startswith("-") else {line.split()[0]})
    assert not loaded & {"oarlock.frameworks", "oarlock.formats", "oarlock.builders", "oarlock.job.model", "yaml"}


@pytest.mark.parametrize("module", ["supervisor.loop", "scheduler", "run_workflow", "run_service"])
def test_a_process_that_outlives_upgrades_has_loaded_all_that_commands_load_late(module):
    program = f"import sys, oarlock.backends.local.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {f"oarlock.backends.local.{each}" for each in ("machine.services", "supervisor.leftovers")} <= set(loaded)
    assert (
        f"oarlock.{'core.failures.root' if module == 'supervisor.loop' else 'backends.local.machine.snapshot'}"
        in loaded
    )
