"""What a local job needs before an attempt can begin: its code, its requirements and its GPUs."""

import shutil
import time
from collections.abc import Mapping

from oarlock.backends.local.logs.log_file import LogWriter, tail
from oarlock.backends.local.machine.launch import POOL_VARIABLE, setup_steps, working_folder
from oarlock.backends.local.state.folder import JobFolder
from oarlock.backends.local.state.store import Store
from oarlock.backends.local.supervisor import recovery
from oarlock.backends.local.supervisor.commands import Command, CommandRunner
from oarlock.backends.status import job_failure
from oarlock.core.blame import TAIL_LINES, clean_lines
from oarlock.core.reasons import Code, Reason
from oarlock.core.states import Cause, State
from oarlock.core.text import pluralize
from oarlock.job.plan import Plan
from oarlock.job.status import Failure
from oarlock.job.sync import plan_fetch

_PURPOSES = {"sync": "fetch the code", "requirements": "install the requirements"}
_ERROR_PREFIXES = ("fatal:", "rsync:", "ERROR:", "oarlock:")
_GPU_POLL_SECONDS = 0.25


class Setup:
    """Call `advance`, which never blocks, after each command's exit and at `poll_at`, until `is_ready` or `failure`."""

    def __init__(
        self, store: Store, folder: JobFolder, plan: Plan, submitter: Mapping[str, str], commands: CommandRunner
    ) -> None:
        self._store, self._folder, self._plan, self._submitter = store, folder, plan, submitter
        self._commands = commands
        self._steps = setup_steps(plan, folder, submitter)
        self._has_files = folder.set_up.exists() or not (self._steps or plan.job.code)
        self._log: LogWriter | None = None
        self._command: Command | None = None
        self.gpus: list[str] = []
        self.is_ready = False
        self.failure: Failure | None = None
        self.waiting: tuple[State, Reason] = State.PENDING, Reason(Code.STARTING)
        """The job's state and reason until it is ready."""
        self.poll_at: float | None = None

    def advance(self, gpus: int) -> None:
        """`gpus` is how many the job is to hold, which changes when it is scaled."""
        if not self.failure and (not self.is_ready or gpus != len(self.gpus)):
            self._has_files = self._has_files or self._run_steps()
            self.is_ready = self._has_files and self._claim_gpus(gpus)

    def _run_steps(self) -> bool:
        """Start the next step if the last one has succeeded. Return whether all of them have."""
        if self._log is None:
            self._prepare_folder()
            self._log = LogWriter(self._folder.setup_log)
        if command := self._command:
            if command.gone and command.returncode:
                self.failure = self._failure_of(command)
            if not command.gone or self.failure:
                return False
        if self._steps:
            step = self._steps.pop(0)
            self.waiting = State.PENDING, Reason.of(Code.SETTING_UP, program=step.argv[0], purpose=_PURPOSES[step.name])
            self._command = self._commands.start(step, self._log)
            return False
        self._log.close()
        self._folder.set_up.touch(mode=0o600)
        return True

    def _prepare_folder(self) -> None:
        """Make the working folder, which a snapshot lacks if it was empty, and clear an interrupted clone from it."""
        job, cwd = self._plan.job, working_folder(self._plan, self._folder, self._submitter)
        if job.sync and job.sync.mode == "git":
            shutil.rmtree(cwd / plan_fetch(job).target, ignore_errors=True)
        cwd.mkdir(parents=True, exist_ok=True)

    def _failure_of(self, command: Command) -> Failure:
        lines = clean_lines(tail(self._folder.setup_log, TAIL_LINES))
        error = next((line for line in lines if line.startswith(_ERROR_PREFIXES)), "")
        reason = Reason.of(Code.SETUP_FAILED, purpose=_PURPOSES[command.launch.name], message=error)
        return job_failure(0, Cause.SETUP, reason, lines)

    def _claim_gpus(self, wanted: int) -> bool:
        if not wanted:
            return True
        if self.poll_at:
            recovery.clean_up(self._store)  # Their holder may have lost its supervisor, and no command may come.
        pool = self._submitter[POOL_VARIABLE].split(",")
        claim = self._store.claim_gpus(self._folder, pool, wanted)
        lacking = wanted - len(claim.devices)
        self.gpus, self.poll_at = claim.devices, time.monotonic() + _GPU_POLL_SECONDS if lacking else None
        counts = {"free": claim.free, "held": len(pool) - claim.free, "total": len(pool)}
        others = {"holders": claim.holders, "ahead": claim.ahead}
        self.waiting = (
            State.QUEUING,
            Reason.of(Code.WAITING_FOR_GPUS, wanted=pluralize(lacking, "GPU"), **counts, **others),
        )
        return not lacking
