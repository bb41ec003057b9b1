"""What a job ran: its command, its code and the software around it."""

import msgspec

from oarlock.core.text import format_bytes, pluralize


class _Record(msgspec.Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    pass


class CodeRecord(_Record, frozen=True, kw_only=True):
    """The state of a job's code when it was submitted. A rerun keeps that of the snapshot that it takes over."""

    commit: str | None = None
    """The git commit, if the code was in a repository."""
    dirty: bool | None = None
    """Whether the code differed from that commit. This is None if git took too long to tell."""
    digest: str | None = None
    """The snapshot's digest, which covers the names and contents of its files. It is the same on every backend."""
    files: int | None = None
    size: int | None = None
    left_out: tuple[str, ...] = ()
    """Paths of the code folder that the snapshot lacks, the shallowest first. A folder's path ends with a slash."""

    @property
    def is_spoiled(self) -> bool:
        """Whether a local job has written into a large file that it shares with its snapshot."""
        return self.files is not None and not self.digest

    def amount(self) -> str:
        """Say how much the snapshot holds, as in "12 files, 40Ki"."""
        size = format_bytes(self.size) if self.size and self.size >= 1024 else "under 1Ki"
        return f"{pluralize(self.files or 0, 'file')}, {size}"


class Origin(_Record, frozen=True, kw_only=True):
    """The part of a job's provenance that is stored when it is submitted."""

    code: CodeRecord = CodeRecord()
    rerun_of: str | None = None
    kept_output: bool = False


class Provenance(_Record, frozen=True, kw_only=True):
    """What is known of how a job ran. Anything that is not known is None or empty."""

    name: str
    command: str | None = None
    """The lead's command, with what looks like a secret masked."""
    code: CodeRecord = CodeRecord()
    image: str | None = None
    image_digest: str | None = None
    """What the lead's node resolved the image to."""
    python: str | None = None
    """The version of the Python that ran the lead's program."""
    packages: dict[str, str] = {}
    """The version of each package that this Python had."""
    rerun_of: str | None = None
    kept_output: bool = False
    """Whether it began with a copy of that job's output folder."""

    def summary(self) -> dict[str, str]:
        """Return what is known, in a few words under each title."""
        code, digest = self.code, self.image_digest
        state = {True: ", with uncommitted changes", False: "", None: ", perhaps with changes"}[code.dirty]
        snapshot = "the job has written into a large file" if code.is_spoiled else code.digest and code.digest[:19]
        words = {
            "Command": self.command,
            "Rerun of": self.rerun_of and self.rerun_of + (", from its output" if self.kept_output else ""),
            "Commit": code.commit and code.commit[:12] + state,
            "Snapshot": snapshot and f"{snapshot} ({code.amount()})",
            "Image": self.image and self.image + (f"@{digest}" if digest and digest not in self.image else ""),
            "Python": self.python and f"{self.python}, with {pluralize(len(self.packages), 'package')}",
        }
        return {title: text for title, text in words.items() if text}
