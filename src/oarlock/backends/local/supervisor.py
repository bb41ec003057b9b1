"""The process that sees one job through: its queueing, attempts, deadlines and end."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from oarlock.backends.local.attempt import Attempt
from oarlock.backends.local.folder import JobFolder
from oarlock.backends.local.launch import POOL_VARIABLE, Allotment, launches
from oarlock.backends.local.logfile import LogWriter, tail
from oarlock.backends.local.ports import reserve_ports
from oarlock.backends.local.recovery import conclude, tidy_up
from oarlock.backends.local.runner import Runner
from oarlock.backends.local.setup import PURPOSES, make_way, setup_steps
from oarlock.backends.local.store import GpuAnswer, Store
from oarlock.core.errors import BackendError
from oarlock.core.states import Cause, State
from oarlock.core.text import join_words, pluralize
from oarlock.core.values import parse_duration, timeout_seconds
from oarlock.job.status import Failure
from oarlock.rules import lifecycle
from oarlock.rules.blame import TAIL_LINES, blame, job_failure, tidy
from oarlock.rules.verdict import backoff, is_awaited, only_servers_left, verdict

_QUEUE_POLL = 0.25
_SAVE_RETRY = 1.0
_LAST_SAVE_TRIES = 600
_SETTLE = 1.0  # After a failure, for the replica that caused it to finish printing why.


class _Ended(Exception):  # noqa: N818 (not an error: it unwinds to the place that ends the job)
    def __init__(self, state: State, reason: str = "", failure: Failure | None = None) -> None:
        self.state, self.reason, self.failure = state, reason, failure


class Supervisor:
    """The caller holds the job's lock."""

    def __init__(self, store: Store, folder: JobFolder) -> None:
        status = store.status(folder)
        assert status
        self._store, self._folder, self._status = store, folder, status
        self._saved = msgspec.json.encode(status)
        self._plan, self._submitter = folder.plan(), folder.environment()
        self._policy = self._plan.job.run
        inherited = {name: value for name, value in self._submitter.items() if name != POOL_VARIABLE}
        self._runner = Runner(folder, status.uid, inherited, parse_duration(self._policy.grace_period))
        self._deadline: tuple[float, Cause, str] | None = None

    def run(self) -> None:
        try:
            self._set_deadline(Cause.STARTING_TIMEOUT, self._policy.starting_timeout)
            self._set_up()
            gpus = self._await_gpus()
            self._set_deadline(Cause.RUNNING_TIMEOUT, self._policy.running_timeout)
            while True:
                self._attempt(gpus)
                self._pause_before_retry()
        except _Ended as end:
            state, reason, failure = end.state, end.reason, end.failure
        except (OSError, BackendError) as error:
            state, reason = State.FAILED, ""
            failure = self._failure(Cause.SUPERVISOR_LOST, f"the supervisor could not go on: {error}")
        finally:
            self._runner.clear()
        if state is State.SUSPENDED and "stop" in self._runner.requests:
            state, reason = State.STOPPED, lifecycle.ON_REQUEST
        conclude(self._status, state, reason, failure)
        for _ in range(_LAST_SAVE_TRIES):  # With a full disk, the true end is worth waiting for.
            if self._save():
                break
            time.sleep(_SAVE_RETRY)

    def _set_up(self) -> None:
        steps = setup_steps(self._plan, self._folder, self._submitter)
        if self._folder.set_up.exists() or not (steps or self._plan.job.code):
            return
        make_way(self._plan, self._folder, self._submitter)
        log_file = self._folder.path / "setup.log"
        log = LogWriter(log_file)
        for step in steps:
            self._status.reason = f"running {step.argv[0]} to {PURPOSES[step.name]}"
            run = self._runner.start(step, log)
            while not run.gone:
                self._wait()
            if run.returncode:
                lines = tidy(tail(log_file, TAIL_LINES))
                said = next((each for each in lines if each.startswith(("fatal:", "rsync:", "ERROR:", "oarlock:"))), "")
                message = f"could not {PURPOSES[step.name]}: {said}".removesuffix(": ")
                raise _Ended(State.FAILED, failure=job_failure(0, Cause.SETUP, message, lines))
        log.close()
        self._folder.set_up.touch(mode=0o600)

    def _await_gpus(self) -> list[str]:
        while wanted := self._plan.gpus:
            pool = self._submitter[POOL_VARIABLE].split(",")
            answer = self._store.claim_gpus(self._folder, pool, wanted)
            if answer.devices:
                return answer.devices
            self._status.state, self._status.reason = State.QUEUING, _waiting_for(wanted, len(pool), answer)
            self._wait(time.monotonic() + _QUEUE_POLL)
            tidy_up(self._store)  # The holder may have lost its supervisor, and no command may come.
        return []

    def _attempt(self, gpus: list[str]) -> None:
        """Returns only if the attempt has failed and another is to follow."""
        plan, status = self._plan, self._status
        status.attempt += 1
        status.replicas = lifecycle.pending_replicas(plan)
        self._folder.attempt(status.attempt).mkdir(mode=0o700, exist_ok=True)
        with reserve_ports(plan.size) as ports:
            given = Allotment(status.uid, status.attempt, ports, gpus, os.urandom(16).hex())
            attempt = Attempt(
                plan, self._folder, status, self._runner, launches(plan, self._folder, self._submitter, given)
            )
            status.state, status.started_at = State.RUNNING, status.started_at or time.time()
            try:
                succeeded = self._see_through(attempt)
            except _Ended as end:
                status.reason = f"stopping its replicas: {end.failure.message if end.failure else end.reason}"
                self._save()
                raise
            finally:
                attempt.end()
        if succeeded:
            raise _Ended(State.SUCCEEDED, lifecycle.afterword(status, self._tail))
        failure = self._blame()
        if not lifecycle.retries(plan, status):
            raise _Ended(State.FAILED, failure=failure)
        lifecycle.record_failure(status, failure)

    def _see_through(self, attempt: Attempt) -> bool:
        """Run until the attempt is decided and peers have had their time. Returns whether it succeeded."""
        status, patience = self._status, parse_duration(self._policy.finish_timeout)
        succeeded = self._await_verdict(attempt, patience) is State.SUCCEEDED
        attempt.stop_restarting()
        if succeeded:
            self._let_finish(attempt, patience, lambda names: f"succeeded, and waiting for {names} to finish")
        else:
            self._let_finish(attempt, _SETTLE, lambda _: status.reason)
        if any(replica.state is State.RUNNING for replica in status.replicas):
            status.reason = "succeeded, and stopping the rest" if succeeded else "failed, and stopping the rest"
            self._save()
        return succeeded

    def _await_verdict(self, attempt: Attempt, patience: float) -> State:
        status, servers_due = self._status, None
        attempt.update()
        while (result := verdict(status.replicas, self._plan.success, self._plan.quorum)) is None:
            status.reason = lifecycle.trouble(status.replicas)
            if only_servers_left(status.replicas):
                servers_due = servers_due or time.monotonic() + patience
                if time.monotonic() >= servers_due:
                    return State.SUCCEEDED
                status.reason = "trained, and waiting for its servers to exit"
            self._wait(attempt.next_start, servers_due)
            attempt.update()
        return State(result)

    def _let_finish(self, attempt: Attempt, seconds: float, reason: Callable[[str], str]) -> None:
        """The result stands by now: a request or a deadline only cuts this short."""
        until = min(time.monotonic() + seconds, self._deadline[0] if self._deadline else float("inf"))
        while time.monotonic() < until and not self._runner.requests:
            if not (peers := [each for each in self._status.replicas if is_awaited(each)]):
                return
            self._status.reason = reason(join_words((peer.name for peer in peers), most=4))
            self._save()
            self._runner.wait(until)
            attempt.update()

    def _pause_before_retry(self) -> None:
        status = self._status
        status.state = State.PENDING
        status.reason = f"about to retry ({status.failed_attempts} of {self._policy.retry}): {status.reason}"
        until = time.monotonic() + backoff(status.failed_attempts - 1)
        while time.monotonic() < until:
            self._wait(until)
        self._check_interruptions()

    def _wait(self, *until: float | None) -> None:
        """Publish the status, and wait for news or the first of those times. Raises `_Ended` if it is over."""
        self._check_interruptions()
        save_again = None if self._save() else time.monotonic() + _SAVE_RETRY
        times = (*until, self._deadline and self._deadline[0], save_again)
        self._runner.wait(min((each for each in times if each is not None), default=None))

    def _check_interruptions(self) -> None:
        requests = self._runner.requests
        if "stop" in requests:
            raise _Ended(State.STOPPED, lifecycle.ON_REQUEST)
        if "suspend" in requests:
            raise _Ended(State.SUSPENDED, "suspended on request")
        if requests:
            message = f"the supervisor was ended by {requests[0]}, as at a shutdown"
            raise _Ended(State.FAILED, failure=self._failure(Cause.SUPERVISOR_LOST, message))
        if self._deadline and time.monotonic() >= self._deadline[0]:
            _, cause, duration = self._deadline
            if cause is Cause.STARTING_TIMEOUT:
                message, lines = (f"not started after its starting timeout of {duration}: {self._status.reason}", [])
            else:
                message, lines = (
                    f"still running after its running timeout of {duration}",
                    self._tail(self._status.lead.name),
                )
            raise _Ended(State.FAILED, failure=job_failure(self._status.attempt, cause, message, lines))

    def _set_deadline(self, cause: Cause, duration: str | None) -> None:
        seconds = timeout_seconds(duration)
        self._deadline = (time.monotonic() + seconds, cause, str(duration)) if seconds else None

    def _save(self) -> bool:
        """Returns whether the store is up to date. The job runs on where it is not."""
        if (encoded := msgspec.json.encode(self._status)) != self._saved:
            with suppress(BackendError):
                self._store.save(self._folder, self._status)
                self._saved = encoded
        return encoded == self._saved

    def _tail(self, replica: str) -> list[str]:
        return tail(self._folder.log(self._status.attempt, replica), TAIL_LINES)

    def _blame(self) -> Failure:
        return blame(self._status.attempt, self._status.replicas, self._tail)

    def _failure(self, cause: Cause, message: str) -> Failure:
        return job_failure(self._status.attempt, cause, message)


def _waiting_for(wanted: int, pool: int, answer: GpuAnswer) -> str:
    reason = f"waiting for {pluralize(wanted, 'GPU')}: {answer.free} of {pool} free"
    if answer.holders:
        reason += f", {pool - answer.free} held by {join_words(answer.holders, most=4)}"
    return reason + (f"; behind {join_words(answer.ahead, most=4)}" if answer.ahead else "")
