"""The limit on how many files and sockets a process may have open."""

import resource


def allow_open_files(wanted: int) -> None:
    """Raise the limit to that number, or as near to it as this process may."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
