"""The command on a real pseudo-terminal."""

import fcntl
import os
import signal
import subprocess
import sys
import termios
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from oarlock import State
from tests.support import FOREVER, PATIENCE, eventually


class Terminal:
    def __init__(self, descriptor, process):
        self.descriptor, self.process, self.shown = descriptor, process, b""

    def until(self, text):
        def has_shown():
            with suppress(OSError):
                self.shown += os.read(self.descriptor, 2**16)
            return text.encode() in self.shown

        eventually(has_shown)


def take_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    for number in (signal.SIGINT, signal.SIGHUP):  # Tests that run in the background inherit these as ignored.
        signal.signal(number, signal.SIG_DFL)


@contextmanager
def terminal(*arguments):
    """The terminal closes at the end of the block."""
    ours, theirs = os.openpty()
    os.set_blocking(ours, False)
    termios.tcsetwinsize(ours, (24, 100))
    with subprocess.Popen(
        [sys.executable, "-m", "oarlock", *arguments],
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        env=os.environ | {"TERM": "xterm"},
        start_new_session=True,
        preexec_fn=take_terminal,
    ) as process:
        os.close(theirs)
        try:
            yield Terminal(ours, process)
        finally:
            os.close(ours)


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
