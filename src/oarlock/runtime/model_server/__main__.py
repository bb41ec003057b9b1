"""Start the server from its bundle, in which this file is at the top, beside the package and the folder `libraries`.

The server imports its libraries from that folder, and then hides them. So a model that imports click or h11 gets
the copy in its own environment.
"""

import importlib
import sys
from pathlib import Path

_LIBRARIES = str(Path(__file__).parent / "libraries")


def _hide_libraries() -> None:
    sys.path.remove(_LIBRARIES)
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__file__", "")).startswith(_LIBRARIES):
            del sys.modules[name]


if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit(f"The model server needs Python 3.10 or later, but this is {sys.version.split()[0]}.")
    sys.path.insert(0, _LIBRARIES)
    importlib.import_module(f"{__package__ or 'oarlock_model_server'}.main").main(before_loading=_hide_libraries)
