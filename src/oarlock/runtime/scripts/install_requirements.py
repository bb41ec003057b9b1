"""`python install_requirements.py FOLDER FILE`: install a job's requirements without touching its Python.

The packages go into a virtual environment that also sees those of the Python running this. So pip skips what
is already there, and needs no right to write anywhere else. The job then runs with FOLDER/bin first on PATH
and FOLDER/packages on PYTHONPATH.

This runs under the job's own Python, which may be old and has only its standard library.
"""

import subprocess
import sys
import venv
from pathlib import Path


def main() -> int:
    folder, file = Path(sys.argv[1]), sys.argv[2]
    venv.create(str(folder), symlinks=True, clear=True)
    packages = next(folder.glob("lib/*/site-packages"))
    inherited = [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
    (packages / "inherited.pth").write_text("".join(f"import site; site.addsitedir({each!r})\n" for each in inherited))
    (folder / "packages").symlink_to(packages)
    options = ["--quiet", "--no-cache-dir", "--disable-pip-version-check", "--no-input"]
    return subprocess.call([str(folder / "bin/python"), "-m", "pip", "install", *options, "--requirement", file])


if __name__ == "__main__":
    sys.exit(main())
