"""Run the command on a real pseudo-terminal."""

import fcntl
import os
import signal
import subprocess
import sys
import termios
from contextlib import contextmanager, suppress

from tests.support import eventually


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
