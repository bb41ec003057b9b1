"""Provide Optuna in the runner's pod: from its image if that has it, or else with pip."""

import importlib
import site
import subprocess
import sys
from importlib.util import find_spec

from oarlock.core.reasons import Code, Reason
from oarlock.core.text import output_text, shorten, without_credentials
from oarlock.runtime.workflows.studies import REQUIREMENT

SCRATCH = "/tmp"
_PACKAGES = f"{SCRATCH}/packages"


def provide_optuna() -> Reason | None:
    """Return why that cannot be done, if it cannot."""
    site.main()  # The image's packages were left out at first, so that an Oarlock among them could not win.
    if find_spec("optuna"):
        return None
    options = ["--quiet", "--no-cache-dir", "--no-compile", "--disable-pip-version-check", "--retries=2", "--upgrade"]
    command = [sys.executable, "-m", "pip", "install", *options, f"--target={_PACKAGES}", REQUIREMENT]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        said = without_credentials(output_text(done.stdout)).strip().rpartition("\n")[2]
        return Reason.of(Code.NO_OPTUNA, message=f"pip could not install it: {shorten(said, 300)}")
    sys.path.insert(1, _PACKAGES)
    importlib.invalidate_caches()
    return None
