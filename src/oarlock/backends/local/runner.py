"""Run commands as a container would: with a log, a memory limit, and nothing left when they end."""

import fcntl
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

from oarlock.backends.local.folder import JobFolder
from oarlock.backends.local.launch import Launch
from oarlock.backends.local.logfile import LogWriter
from oarlock.backends.local.processes import MARKER, STRAY, Census, memory_above, send

_CHUNK = 2**20
_DEFAULT_PIPE_SIZE = 2**16
_IDLE_POLL, _MEMORY_POLL, _ENDING_POLL = 1.0, 0.2, 0.02
_LINGER = 1.0  # For a `tee` or the like to pass on the last output of a command that has exited.
_KILL_PATIENCE = 10.0


class Run:
    """One command and every process that it starts. Deadlines are on the monotonic clock."""

    def __init__(self, launch: Launch, log: LogWriter, marker: str) -> None:
        self.launch, self.log, self.marker = launch, log, marker
        self.started_at = time.time()
        self.ended_at: float | None = None
        self.returncode: int | None = None
        """The first process's: negative for a signal."""
        self.stopped = False
        """Whether it was told to end before it did."""
        self.memory_used: int | None = None
        """Set if it was killed for being over its limit."""
        self.gone = False
        """Whether all of its processes have ended, and all of their output is in the log."""
        self.leader: subprocess.Popen[bytes] | None = None
        self.pipe: int | None = None
        self.terminate_at: float | None = None
        self.kill_at: float | None = None


class Runner:
    """The supervisor's event loop. It sleeps until there is output, an exit, a request or a poll to make."""

    def __init__(self, folder: JobFolder, uid: str, environment: Mapping[str, str], grace: float) -> None:
        self.grace = grace
        self.requests: list[str] = []
        """Lines from the control pipe, and the names of signals that tell the supervisor to end."""
        self._uid, self._environment = uid, environment
        self._census = Census(folder.processes)
        self._runs: list[Run] = []
        self._started = 0
        self._next_poll = 0.0
        self._changed = False
        self._selector = selectors.DefaultSelector()
        control = folder.listen()
        self._selector.register(control, selectors.EVENT_READ, lambda: self._read_requests(control))
        self._listen_for_signals()

    def start(self, launch: Launch, log: LogWriter) -> Run:
        self._started += 1
        run = Run(launch, log, f"{self._uid}/{self._started}")
        pipe, output = os.pipe()  # Not the log file itself, which `echo > /dev/stderr` would truncate.
        try:
            run.leader = subprocess.Popen(
                launch.argv,
                cwd=launch.cwd,
                env={**self._environment, **launch.env, "PWD": str(launch.cwd), MARKER: run.marker},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            os.close(pipe)
            log.note(f"cannot run {launch.argv[0]!r}: {error.strerror}: {error.filename}")
            run.returncode = 127 if isinstance(error, FileNotFoundError) else 126
            run.ended_at, run.gone, self._changed = time.time(), True, True
            return run
        finally:
            os.close(output)
        os.set_blocking(pipe, False)
        run.pipe = pipe
        self._selector.register(pipe, selectors.EVENT_READ, lambda: self._pump(run))
        self._census.add_leader(run.leader.pid, run.marker)
        self._runs.append(run)
        self._next_poll = 0
        return run

    def wait(self, until: float | None = None) -> None:
        """Return when a run has ended, a request has come, or the monotonic clock has reached `until`."""
        while not self._changed and (until is None or time.monotonic() < until):
            wake_at = min(self._next_poll, until or self._next_poll)
            for key, _ in self._selector.select(max(wake_at - time.monotonic(), 0)):
                key.data()
            if time.monotonic() >= self._next_poll:
                self._poll()
        self._changed = False

    def stop(self, runs: Iterable[Run]) -> None:
        """Send SIGTERM now, and SIGKILL after the grace period."""
        self._reap()
        self._census.refresh()
        for run in runs:
            if not run.gone and run.kill_at is None:
                run.stopped = run.returncode is None
                self._terminate(run)
        self._next_poll = 0

    def hurry(self, grace: float) -> None:
        """Shorten or lengthen the grace period. Runs that are already being stopped get no longer."""
        self.grace = grace
        for run in self._runs:
            run.kill_at = run.kill_at and min(run.kill_at, time.monotonic() + grace)

    def clear(self) -> None:
        """End every process of the job, those of no known run included, and return when none is left."""
        self.stop(self._runs)
        send(self._census.of(STRAY), signal.SIGTERM)
        kill_at = time.monotonic() + self.grace
        while self._runs:
            self.wait()
        told = set(self._census.of(STRAY))
        while self._reap() and time.monotonic() < kill_at + _KILL_PATIENCE:
            self._census.refresh(from_scratch=True)
            strays = set(self._census.of(STRAY))
            send(*(strays, signal.SIGKILL) if time.monotonic() >= kill_at else (strays - told, signal.SIGTERM))
            told |= strays
            self.wait(time.monotonic() + _ENDING_POLL)

    def _listen_for_signals(self) -> None:
        wakeups, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        # Handling a signal also keeps replicas from inheriting that the submitter ignored or blocked it.
        numbers = (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
        for number in numbers:
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)

        def on_signals() -> None:
            for number in set(os.read(wakeups, 4096)) - {signal.SIGCHLD, signal.SIGHUP}:
                self.requests.append(signal.Signals(number).name)
                self._changed = True
            self._reap()

        self._selector.register(wakeups, selectors.EVENT_READ, on_signals)

    def _read_requests(self, control: int) -> None:
        for request in os.read(control, _DEFAULT_PIPE_SIZE).decode().splitlines():
            verb, _, grace = request.partition(" ")
            if grace:
                self.hurry(float(grace))
            if verb not in self.requests:
                self.requests.append(verb)
                self._changed = True

    def _pump(self, run: Run) -> bool:
        """Move output to the log. Returns whether there was any."""
        if run.pipe is None:
            return False
        try:
            data = os.read(run.pipe, _CHUNK)
        except BlockingIOError:
            return False
        if not data:
            self._close_pipe(run)
            self._next_poll = 0
            return False
        run.log.write(data)
        if len(data) == _DEFAULT_PIPE_SIZE and hasattr(fcntl, "F_SETPIPE_SZ"):
            with suppress(OSError):  # Only for the talkative: a user's pipes have a common allowance.
                fcntl.fcntl(run.pipe, fcntl.F_SETPIPE_SZ, _CHUNK)
        return True

    def _close_pipe(self, run: Run) -> None:
        if run.pipe is not None:
            self._selector.unregister(run.pipe)
            os.close(run.pipe)
            run.pipe = None

    def _reap(self) -> bool:
        """Collect the exits of children, adopted ones too. Returns whether any child is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            for run in self._runs:
                if run.leader and run.leader.pid == pid and run.returncode is None:
                    run.leader.returncode = run.returncode = os.waitstatus_to_exitcode(status)
                    run.ended_at = time.time()
                    if run.kill_at is None and run.returncode == -signal.SIGKILL:
                        run.kill_at = time.monotonic()  # The rest goes with it, as in a container.
                    run.terminate_at = time.monotonic() + _LINGER
                    self._next_poll = 0

    def _poll(self) -> None:
        self._census.refresh()
        for run in list(self._runs):
            self._check_memory(run)
            self._advance(run)
        self._census.save()
        if any(run.kill_at or run.returncode is not None for run in self._runs):
            interval = _ENDING_POLL
        else:
            interval = _MEMORY_POLL if any(run.launch.memory for run in self._runs) else _IDLE_POLL
        self._next_poll = time.monotonic() + interval

    def _check_memory(self, run: Run) -> None:
        if run.launch.memory and run.returncode is None and not run.memory_used and not run.stopped:
            run.memory_used = memory_above(self._census.of(run.marker), run.launch.memory)
            if run.memory_used:
                run.kill_at = time.monotonic()

    def _advance(self, run: Run) -> None:
        now, processes = time.monotonic(), self._census.of(run.marker)
        if run.returncode is not None and not processes:
            self._finish(run)
        elif run.kill_at is None:
            if run.terminate_at and (now >= run.terminate_at or run.pipe is None):
                self._terminate(run)
        elif now >= run.kill_at + _KILL_PATIENCE:
            run.log.note(f"processes {[process.pid for process in processes]} did not end on SIGKILL")
            self._finish(run)
        elif now >= run.kill_at:
            send(processes, signal.SIGKILL)

    def _terminate(self, run: Run) -> None:
        run.kill_at = time.monotonic() + self.grace
        processes = self._census.of(run.marker)
        if run.leader and run.returncode is None:
            # One signal to the group also reaches a process forked since the census. The group's id is safe
            # to use for as long as its leader has not been reaped.
            group = run.leader.pid
            with suppress(OSError):
                os.killpg(group, signal.SIGTERM)
            processes = [process for process in processes if _group_of(process.pid) != group]
        send(processes, signal.SIGTERM)
        send(self._census.of(run.marker), signal.SIGCONT)

    def _finish(self, run: Run) -> None:
        deadline = time.monotonic() + _LINGER  # A stray may hold the pipe and write on.
        while self._pump(run) and time.monotonic() < deadline:
            pass
        self._close_pipe(run)
        if run.returncode is None:
            run.returncode, run.ended_at = -signal.SIGKILL, time.time()
        self._census.forget(run.marker)
        self._runs.remove(run)
        run.gone = self._changed = True


def _group_of(pid: int) -> int | None:
    try:
        return os.getpgid(pid)
    except OSError:
        return None
