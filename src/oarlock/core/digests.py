"""The digest that stands for a set of files, such as a snapshot of code or a version of a model."""

import hashlib
import os
from collections.abc import Iterable


def digest_of_files(files: Iterable[tuple[str, str]]) -> str:
    """Return the digest, given each file's path and SHA-256. Stored records hold it, so it is fixed."""
    lines = sorted(b"%s\0%s\n" % (os.fsencode(path), content.encode()) for path, content in files)
    return f"sha256:{hashlib.sha256(b''.join(lines)).hexdigest()}"
