"""The command on a real pseudo-terminal."""

import os
from pathlib import Path

import pytest

from oarlock import State
from tests.support import FOREVER, PATIENCE
from tests.terminal import terminal


def test_a_job_outlives_its_terminal(local):
    with terminal(
        "submit", "jax", "--name=job", "--follow", "echo up; until [ -e go ]; do sleep 0.1; done; echo on"
    ) as tty:
        tty.until("up\r\n")
    assert tty.process.returncode < 0
    Path("go").touch()
    local.client.wait("job", timeout=PATIENCE)
    assert local.lines() == ["up", "on"]


@pytest.mark.parametrize(("flag", "sign"), [("--follow", "up\r\n"), ("--wait", "RUNNING")])
def test_ctrl_c_detaches_and_says_how_to_stop(local, flag, sign):
    with terminal("submit", "jax", "--name=job", flag, FOREVER) as tty:
        tty.until(sign)
        os.write(tty.descriptor, b"\x03")
        tty.until("oarlock stop job")
        assert tty.process.wait(PATIENCE) == 130
    assert b"Traceback" not in tty.shown
    assert local.until_up().state is State.RUNNING


def test_waiting_shows_a_live_table(local):
    local.submit("until [ -e go ]; do sleep 0.1; done", master=1, worker=1)
    with terminal("wait", "job") as tty:
        tty.until("worker-0")
        tty.until("\x1b[2K")  # It redraws.
        Path("go").touch()
        tty.until("job succeeded")
        assert tty.process.wait(PATIENCE) == 0


def test_a_log_may_colour_a_terminal_but_not_command_it(local):
    local.run(r"printf '\033]0;title\007\033[2J\033[31mred\033[0m\nend\n'")
    with terminal("logs", "job") as tty:
        tty.until("end")
    assert tty.shown.startswith(b"\x1b[31mred\x1b[0m\r\n")


def test_attach_opens_a_shell_on_the_terminal(site):
    site.submit(FOREVER, env={"SHELL": "sh"})
    site.until_up()
    with terminal("attach", "job") as tty:
        os.write(tty.descriptor, b'sleep 1; echo "rank $RANK on $(stty size)"; exit 5\n')
        tty.until("rank 0 on 24 100")
        assert tty.process.wait(PATIENCE) == 5
