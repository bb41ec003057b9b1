"""Bundle the files that evaluate.sh has gathered, and check them against the job's requirements.

In a cluster this runs in a container of its own, since the replica's image may have no Python. With `--print`, the
bundle goes to its log, which is how a client gets it without the volume. With `--stay`, it then waits for SIGTERM.
"""

import base64
import json
import os
import signal
import sys
import textwrap
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from oarlock.core.errors import BackendError, InvalidInputError
from oarlock.core.measures import Value, parse_requirement
from oarlock.core.results import MAX_BYTES, read_results
from oarlock.core.text import format_bytes, printable
from oarlock.runtime.kubernetes.keys import END_OF_RESULTS

VERSION = 1
BUNDLE = "results/bundle"
"""This path is relative to the replica's scratch folder."""
_MAX_FILES = 500


class Bundle(NamedTuple):
    """The files as they were written, so that a later release reads them in its own way."""

    path: str
    is_folder: bool
    files: dict[str, bytes]
    problem: str = ""

    def encode(self) -> bytes:
        head = json.dumps({"version": VERSION, **self._asdict(), "files": {k: len(v) for k, v in self.files.items()}})
        return b"\n".join([head.encode(), b"".join(self.files.values())])

    @classmethod
    def decode(cls, content: bytes) -> "Bundle":
        line, _, rest = content.partition(b"\n")
        head, files = json.loads(line), {}
        if head["version"] > VERSION:
            raise BackendError("The results were kept by a newer Oarlock. Upgrade this one.")
        for name, length in head["files"].items():
            files[name], rest = rest[:length], rest[length:]
        return cls(head["path"], head["is_folder"], files, head["problem"])

    def read(self) -> tuple[dict[str, Value], str]:
        """Return the values, and the reason if there are none."""
        if self.problem:
            return {}, printable(f"{self.path} {self.problem}")
        try:
            return read_results(self.files, self.path if self.is_folder else os.path.dirname(self.path)), ""  # noqa: PTH120
        except InvalidInputError as error:
            return {}, printable(str(error))


def _gather(work: Path) -> Bundle:
    files = {file.name: file.read_bytes() for file in sorted((work / "files").iterdir())}
    errors = (work / "errors").read_text(errors="replace") if (work / "errors").exists() else ""
    is_folder, problem = (work / "folder").exists(), ""
    if errors:
        problem = f"cannot be read: {errors.splitlines()[0].partition(': ')[2]}."
    elif sum(map(len, files.values())) > MAX_BYTES or len(files) > _MAX_FILES:
        problem = f"holds over {format_bytes(MAX_BYTES)}, or over {_MAX_FILES} files. Write only the results there."
    elif not files and (work / "old").exists():
        problem = "is as it was before the command ran, so it holds no results of this evaluation."
    elif not files:
        problem = "holds no JSON or CSV file." if is_folder else "does not exist: the command did not write it."
    return Bundle((work / "path").read_text(errors="replace"), is_folder, {} if problem else files, problem)


def _verdict(bundle: Bundle, requirements: Sequence[str]) -> Iterator[str]:
    values, problem = bundle.read()
    if problem and not requirements:
        yield f"oarlock: there are no results: {problem}"
    misses = {text: problem or parse_requirement(text).describe_miss(values) for text in requirements}
    yield from (f"oarlock: met {text}" for text, miss in misses.items() if not miss)
    yield from (f"oarlock: missed {text}: {miss}" for text, miss in misses.items() if miss)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    work = Path(os.environ["OARLOCK_RESULTS"])
    while not (work / "ready").exists():
        time.sleep(0.2)
    bundle = _gather(work)
    (work.parent / BUNDLE).write_bytes(bundle.encode())
    if "--print" in sys.argv:
        print(*textwrap.wrap(base64.b64encode(bundle.encode()).decode(), 4096), END_OF_RESULTS, sep="\n", flush=True)
        time.sleep(1)  # containerd drops what it has not yet read when a container exits.
    lines = _verdict(bundle, json.loads(os.environ["OARLOCK_REQUIRE"]))
    (work / "draft").write_text("".join(f"{printable(line)}\n" for line in lines), "utf-8", "replace")
    (work / "draft").replace(work / "verdict")
    if "--stay" in sys.argv:
        signal.pause()


if __name__ == "__main__":
    main()
