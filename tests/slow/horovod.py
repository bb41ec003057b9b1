"""Horovod has an environment of its own, which the Makefile installs."""

from tests.support import ROOT, need

HOROVOD = (ROOT / ".venv/horovod").resolve()  # A container has no link to it.


def horovod_flags():
    need(HOROVOD.exists(), "Horovod")
    return ["-e", f"PATH={HOROVOD}/bin:/usr/bin:/bin"]
