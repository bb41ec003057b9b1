"""Supervisors of release 0.1.0 that outlive an upgrade run this file. See docs/development.md."""

import runpy
from pathlib import Path

if __name__ == "__main__":
    runpy.run_path(str(Path(__file__).parents[1] / "runtime/scripts/install_requirements.py"), run_name="__main__")
