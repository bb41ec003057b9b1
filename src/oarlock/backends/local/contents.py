"""Fill a new job's folder with its code and any output that it continues from, and record where they came from."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from oarlock.backends.git_state import asking_git
from oarlock.backends.local import machine
from oarlock.backends.local.machine import shared_files
from oarlock.backends.local.state.folder import JobFolder
from oarlock.backends.local.state.plan_file import read_origin, write_origin
from oarlock.backends.protocols import Original
from oarlock.core.errors import JobStateError
from oarlock.core.text import Notify, join_words, quote
from oarlock.job.model import Job
from oarlock.job.provenance import CodeRecord, Origin
from oarlock.runtime.change_storage import copy_folder

if TYPE_CHECKING:
    from oarlock.backends.snapshots import Files


class Contents:
    """What a job's folder is to hold. `like` comes with the folder of the job that it names."""

    def __init__(
        self, job: Job, state: Path, notify: Notify, like: Original | None = None, old: JobFolder | None = None
    ) -> None:
        self._job, self._state, self._notify, self._like, self._old = job, state, notify, like, old
        self._snapshot = old if like and like.code else None
        self.code = self._snapshot.code if self._snapshot else Path(job.code) if job.code else None
        """This folder now has the files that the job will run in a copy of."""
        if like and self._snapshot and (lost := shared_files.lost(self._snapshot, Path(str(job.code)))):
            raise JobStateError(
                f"The snapshot of {like.name} has lost {join_words(map(quote, lost), most=5)}: the job wrote into it, "
                f"it was too large to keep twice, and your own has changed since. Take a new one with --code {job.code}"
            )

    def preview(self) -> None:
        if self.code and not self._snapshot:
            self._describe(self.code, machine.snapshot.files_to_copy(self.code, self._state), CodeRecord())

    def write(self, folder: JobFolder, environment: Mapping[str, str]) -> None:
        like, old = self._like, self._old
        if self._snapshot:
            shared_files.restore(self._snapshot, Path(str(self._job.code)))
            machine.snapshot.copy_snapshot(self._snapshot, folder, self._notify)
            record = read_origin(self._snapshot).code
        elif self.code:
            with asking_git(self.code, counts_new_files=True) as git:
                files = machine.snapshot.take_snapshot(self.code, folder, self._state, self._notify)
                record = self._describe(self.code, files, git())
        else:
            record = working_state(self._job, environment)
        if like and old and not self.code and not self._job.sync:
            self._warn_of_edits(like.name, read_origin(old).code, record)
        if like and old and like.output:
            self._copy_output(like.name, old, folder)
        write_origin(folder, Origin(code=record, rerun_of=like and like.name, kept_output=bool(like and like.output)))

    def _describe(self, code: Path, files: "Files", state: CodeRecord) -> CodeRecord:
        from oarlock.backends.code import describe_snapshot  # noqa: PLC0415 (it imports pathspec, which is slow)

        return describe_snapshot(code, files, state, self._notify)

    def _warn_of_edits(self, name: str, then: CodeRecord, now: CodeRecord) -> None:
        if then != now or now.dirty is not False:
            self._notify(f"{name} was submitted without --code, so the rerun uses the files as they are now.")

    def _copy_output(self, name: str, old: JobFolder, folder: JobFolder) -> None:
        """The old job's lock keeps it from being resumed or deleted meanwhile."""
        with old.wait_for_lock(JobStateError(f"Job {name} is in use, so its output may change. Try again.")):
            copy_folder(old.output, folder.output)
        if not any(folder.output.iterdir()):
            self._notify(f"{name} wrote nothing to $OARLOCK_OUTPUT_DIR, so there is no output to keep.")


def copy_for_child(group: JobFolder, job: Job, folder: JobFolder, environment: Mapping[str, str]) -> None:
    """Fill the folder of a group's child. Without a snapshot, it runs whatever the working folder has by now."""
    origin = read_origin(group)
    if job.code:
        machine.snapshot.copy_snapshot(group, folder)
    write_origin(folder, origin if job.code else replace(origin, code=working_state(job, environment)))


def working_state(job: Job, environment: Mapping[str, str]) -> CodeRecord:
    """Return git's state of the folder that a job without a snapshot runs in. What jobs write there is no change."""
    here = None if job.sync else Path(environment["PWD"], job.working_dir or "")
    with asking_git(here, counts_new_files=False) as git:
        return git()
