"""Run commands as a container would: with a log, a memory limit, and nothing left when they end."""

import fcntl
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

from oarlock.backends.local.logs.log_file import LogWriter
from oarlock.backends.local.machine.launch import Launch
from oarlock.backends.local.machine.process_tree import STRAY, ProcessTracker, memory_above, send
from oarlock.backends.local.state.folder import MARKER, SCALE, JobFolder

_CHUNK = 2**20
_DEFAULT_PIPE_SIZE = 2**16
_IDLE_POLL, _MEMORY_POLL, _ENDING_POLL = 1.0, 0.2, 0.02
_LINGER = 1.0  # This lets a `tee` or the like pass on the last output of a command that has exited.
_KILL_PATIENCE = 10.0


class Command:
    """One command and every process that it starts. Deadlines are on the monotonic clock."""

    def __init__(self, launch: Launch, log: LogWriter, marker: str) -> None:
        self.launch, self.log, self.marker = launch, log, marker
        self.started_at = time.time()
        self.ended_at: float | None = None
        self.returncode: int | None = None
        """The return code of its first process, which is negative for a signal."""
        self.stopped = False
        """Whether it was told to end before it did."""
        self.memory_used: int | None = None
        """How much memory it used, if it was killed for being over its limit."""
        self.gone = False
        """Whether all of its processes have ended, and all of their output is in the log."""
        self.leader: subprocess.Popen[bytes] | None = None
        self.pipe: int | None = None
        self.terminate_at: float | None = None
        self.kill_at: float | None = None


class CommandRunner:
    """The supervisor's event loop. It sleeps until there is output, an exit, a request or a poll to make."""

    def __init__(self, folder: JobFolder, uid: str, environment: Mapping[str, str], grace: float) -> None:
        self.grace = grace
        self.requests: list[str] = []
        """Lines from the control pipe, and the names of signals that tell the supervisor to end."""
        self.is_scaled = False
        """Whether the job's size may have changed. The supervisor resets this."""
        self._uid, self._environment = uid, environment
        self._tracker = ProcessTracker(folder.processes)
        self._commands: list[Command] = []
        self._started = 0
        self._next_poll = 0.0
        self.is_woken = False
        self._selector = selectors.DefaultSelector()
        control = folder.listen()
        self._selector.register(control, selectors.EVENT_READ, lambda: self._read_requests(control))
        self._listen_for_signals()

    def start(self, launch: Launch, log: LogWriter) -> Command:
        self._started += 1
        command = Command(launch, log, f"{self._uid}/{self._started}")
        pipe, output = os.pipe()  # If this were the log file, `echo > /dev/stderr` would truncate it.
        try:
            command.leader = subprocess.Popen(
                launch.argv,
                cwd=launch.cwd,
                env={**self._environment, **launch.env, "PWD": str(launch.cwd), MARKER: command.marker},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            os.close(pipe)
            log.note(f"cannot run {launch.argv[0]!r}: {error.strerror}: {error.filename}")
            command.returncode = 127 if isinstance(error, FileNotFoundError) else 126
            command.ended_at, command.gone, self.is_woken = time.time(), True, True
            return command
        finally:
            os.close(output)
        os.set_blocking(pipe, False)
        command.pipe = pipe
        self._selector.register(pipe, selectors.EVENT_READ, lambda: self._pump(command))
        self._tracker.add_leader(command.leader.pid, command.marker)
        self._commands.append(command)
        self._next_poll = 0
        return command

    def wait(self, until: float | None = None) -> None:
        """Return when a command has ended, a request has come, or the monotonic clock has reached `until`."""
        while not self.is_woken and (until is None or time.monotonic() < until):
            wake_at = min(self._next_poll, until or self._next_poll)
            for key, _ in self._selector.select(max(wake_at - time.monotonic(), 0)):
                key.data()
            if time.monotonic() >= self._next_poll:
                self._poll()
        self.is_woken = False

    def wake(self) -> None:
        """Make the next `wait` return at once."""
        self.is_woken = True

    def stop(self, commands: Iterable[Command]) -> None:
        """Send SIGTERM now, and SIGKILL after the grace period."""
        self._reap()
        self._tracker.refresh()
        for command in commands:
            if not command.gone and command.kill_at is None:
                command.stopped = command.returncode is None
                self._terminate(command)
        self._next_poll = 0

    def set_grace(self, grace: float) -> None:
        """Shorten or lengthen the grace period. Commands that are already being stopped get no longer."""
        self.grace = grace
        for command in self._commands:
            command.kill_at = command.kill_at and min(command.kill_at, time.monotonic() + grace)

    def stop_all(self) -> None:
        """End every process of the job, even those of no known command, and return when none is left."""
        self.stop(self._commands)
        send(self._tracker.of(STRAY), signal.SIGTERM)
        kill_at = time.monotonic() + self.grace
        while self._commands:
            self.wait()
        told = set(self._tracker.of(STRAY))
        while self._reap() and time.monotonic() < kill_at + _KILL_PATIENCE:
            self._tracker.refresh(from_scratch=True)
            strays = set(self._tracker.of(STRAY))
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
                self.is_woken = True
            self._reap()

        self._selector.register(wakeups, selectors.EVENT_READ, on_signals)

    def _read_requests(self, control: int) -> None:
        for request in os.read(control, _DEFAULT_PIPE_SIZE).decode().splitlines():
            verb, _, grace = request.partition(" ")
            if grace:
                self.set_grace(float(grace))
            if verb == SCALE:
                self.is_scaled = self.is_woken = True
            elif verb not in self.requests:
                self.requests.append(verb)
                self.is_woken = True

    def _pump(self, command: Command) -> bool:
        """Move output to the log. Return whether there was any."""
        if command.pipe is None:
            return False
        try:
            data = os.read(command.pipe, _CHUNK)
        except BlockingIOError:
            return False
        if not data:
            self._close_pipe(command)
            self._next_poll = 0
            return False
        command.log.write(data)
        if len(data) == _DEFAULT_PIPE_SIZE and hasattr(fcntl, "F_SETPIPE_SZ"):
            with suppress(OSError):  # Only busy pipes grow, since all of a user's pipes share one allowance.
                fcntl.fcntl(command.pipe, fcntl.F_SETPIPE_SZ, _CHUNK)
        return True

    def _close_pipe(self, command: Command) -> None:
        if command.pipe is not None:
            self._selector.unregister(command.pipe)
            os.close(command.pipe)
            command.pipe = None

    def _reap(self) -> bool:
        """Collect the exits of children, adopted ones too. Return whether any child is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            for command in self._commands:
                if command.leader and command.leader.pid == pid and command.returncode is None:
                    command.leader.returncode = command.returncode = os.waitstatus_to_exitcode(status)
                    command.ended_at = time.time()
                    if command.kill_at is None and command.returncode == -signal.SIGKILL:
                        command.kill_at = time.monotonic()  # The rest goes with it, as in a container.
                    command.terminate_at = time.monotonic() + _LINGER
                    self._next_poll = 0

    def _poll(self) -> None:
        self._tracker.refresh()
        for command in list(self._commands):
            self._check_memory(command)
            self._advance(command)
        self._tracker.save()
        if any(command.kill_at or command.returncode is not None for command in self._commands):
            interval = _ENDING_POLL
        else:
            interval = _MEMORY_POLL if any(command.launch.memory for command in self._commands) else _IDLE_POLL
        self._next_poll = time.monotonic() + interval

    def _check_memory(self, command: Command) -> None:
        if command.launch.memory and command.returncode is None and not command.memory_used and not command.stopped:
            command.memory_used = memory_above(self._tracker.of(command.marker), command.launch.memory)
            if command.memory_used:
                command.kill_at = time.monotonic()

    def _advance(self, command: Command) -> None:
        now, processes = time.monotonic(), self._tracker.of(command.marker)
        if command.returncode is not None and not processes:
            self._finish(command)
        elif command.kill_at is None:
            if command.terminate_at and (now >= command.terminate_at or command.pipe is None):
                self._terminate(command)
        elif now >= command.kill_at + _KILL_PATIENCE:
            command.log.note(f"processes {[process.pid for process in processes]} did not end on SIGKILL")
            self._finish(command)
        elif now >= command.kill_at:
            send(processes, signal.SIGKILL)

    def _terminate(self, command: Command) -> None:
        command.kill_at = time.monotonic() + self.grace
        processes = self._tracker.of(command.marker)
        if command.leader and command.returncode is None:
            # One signal to the group also reaches a process forked since the last refresh. The group's id is safe
            # to use for as long as its leader has not been reaped.
            group = command.leader.pid
            with suppress(OSError):
                os.killpg(group, signal.SIGTERM)
            processes = [process for process in processes if _group_of(process.pid) != group]
        send(processes, signal.SIGTERM)
        send(self._tracker.of(command.marker), signal.SIGCONT)

    def _finish(self, command: Command) -> None:
        deadline = time.monotonic() + _LINGER  # A stray may hold the pipe and write on.
        while self._pump(command) and time.monotonic() < deadline:
            pass
        self._close_pipe(command)
        if command.returncode is None:
            command.returncode, command.ended_at = -signal.SIGKILL, time.time()
        self._tracker.forget(command.marker)
        self._commands.remove(command)
        command.gone = self.is_woken = True


def _group_of(pid: int) -> int | None:
    try:
        return os.getpgid(pid)
    except OSError:
        return None
