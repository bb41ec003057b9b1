"""Pack the model server and its libraries into one file that the user's own Python can run."""

import io
import zipfile
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from oarlock.runtime import model_server

LIBRARIES = ("click", "h11", "typing_extensions", "uvicorn")
"""These are uvicorn and what it imports on Python 3.10. All are pure Python."""


@cache
def model_server_bundle() -> bytes:
    """Return a zipapp, which is the same byte for byte as long as the installed code is."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in sorted(_files()):
            entry = zipfile.ZipInfo(name)  # Its date is a fixed one.
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _files() -> Iterator[tuple[str, bytes]]:
    package = Path(model_server.__file__).parent
    for file in package.rglob("*.py"):
        name = file.relative_to(package).as_posix()
        yield name if name == "__main__.py" else f"oarlock_model_server/{name}", file.read_bytes()
    for library in LIBRARIES:
        yield from _library_files(library)


def _library_files(library: str) -> Iterator[tuple[str, bytes]]:
    """Yield an installed library's sources and its licence."""
    spec = find_spec(library)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"No module named {library!r}, which Oarlock depends on. Install Oarlock again.")
    source = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
    for file in source.rglob("*.py") if source.is_dir() else [source]:
        yield f"libraries/{file.relative_to(source.parent).as_posix()}", file.read_bytes()
    for record in metadata.files(library) or ():
        if record.name.startswith("LICENSE"):
            yield f"licenses/{library}/{record.name}", record.read_binary()
