"""Start a program that outlives its starter and the terminal."""

import subprocess
from collections.abc import Mapping, Sequence
from typing import IO


def detach(command: Sequence[str], log: IO[bytes], env: Mapping[str, str], inherited: Sequence[int] = ()) -> None:
    """Start the command through a shell that exits at once, which leaves us no child to reap."""
    subprocess.run(
        ["/bin/sh", "-c", '"$@" &', "sh", *command],
        env=env,
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        pass_fds=inherited,
        start_new_session=True,
    )
