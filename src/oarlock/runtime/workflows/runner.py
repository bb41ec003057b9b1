"""Carry out what a workflow's rules decide, in whichever backend it lives."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from oarlock.core.errors import BackendError, JobStateError
from oarlock.core.reasons import Code, Reason
from oarlock.core.workflows import rules
from oarlock.core.workflows.record import ChildRecord, Workflow
from oarlock.core.workflows.rules import Observed, ObservedChild
from oarlock.core.workflows.sweep_rules import Advisor


class QuotaFullError(BackendError):
    """A child cannot be created until something else has been deleted."""


class NotItsTurnError(BackendError):
    """A child must let an earlier one get its pods first."""


class ChangedError(BackendError):
    """Someone else has changed the record since it was read, so it was not saved."""


class Site(Protocol):
    """One workflow and its children in one backend. After a `BackendError`, the runner tries again."""

    def load(self) -> tuple[Workflow, Reason | None] | None:
        """Return the record, and why it is to be stopped, if it is. Return None if it is no longer this runner's."""

    def save(self, workflow: Workflow) -> None:
        """Store the record's head."""

    def save_page(self, number: int, text: str) -> None: ...

    def observe(self, workflow: Workflow) -> Mapping[str, ObservedChild]:
        """Return the live children that have jobs."""

    def start(self, workflow: Workflow, child: ChildRecord) -> None:
        """Create the child's job and save the record, so that no crash loses the job or starts it twice.

        Raises `JobStateError` if trying again would not help.
        """

    def stop(self, name: str, reason: Reason) -> None:
        """Have a child stopped, without waiting for that. This is called again until the child has ended."""

    def wait(self) -> None:
        """Return once something may have changed, and within a few seconds."""


class Runner:
    def __init__(self, site: Site, advisor: Advisor, error: Reason | None = None) -> None:
        """With an `error`, the runner only stops the children, and has the workflow fail for that reason."""
        self._site, self._advisor, self._error = site, advisor, error
        self._refused: dict[str, str] = {}
        self._obstacle: Reason | None = None

    def run(self) -> None:
        """Return once the workflow has finished, or is no longer this runner's."""
        while True:
            try:
                if not (loaded := self._site.load()) or loaded[0].state.finished:
                    return
                if self._turn(*loaded):
                    continue
            except ChangedError:
                continue
            except BackendError as error:
                self._note(Reason.of(Code.RUNNER_WAITING, message=str(error)))
            self._site.wait()

    def _turn(self, before: Workflow, stop: Reason | None) -> bool:
        """Observe, decide and act, once. Return whether there may be more to do at once."""
        site = self._site
        if page := before.next_page():  # It is made of what has been saved, so any two runners write the same.
            site.save_page(before.pages, page)
            site.save(replace(before, pages=before.pages + 1))
            return True
        observed = Observed(site.observe(before), self._refused, self._obstacle, stop, self._error)
        workflow = rules.step(before, observed, time.time(), self._advisor)
        if workflow != before:
            site.save(workflow)
        self._refused, self._obstacle = {}, None
        for child in workflow.live:
            if child.stop_for:
                site.stop(child.name, child.stop_for)
        has_started = self._start_children(workflow)
        return has_started or workflow.state.finished or self._obstacle != observed.obstacle

    def _start_children(self, workflow: Workflow) -> bool:
        before = workflow
        for at in (at for at, child in enumerate(before.live) if not child.exists):
            started = workflow.copy()
            child = started.live[at] = replace(started.live[at], exists=True)
            try:
                self._site.start(started, child)
                workflow = started
            except JobStateError as error:
                self._refused[child.name] = str(error)
            except NotItsTurnError:
                continue
            except QuotaFullError as error:
                self._obstacle = Reason.of(Code.QUOTA_FULL, child=child.name, message=str(error))
                return False
        return workflow is not before or bool(self._refused)

    def _note(self, obstacle: Reason) -> None:
        """Say in the record what is wrong, if that much can be done."""
        with suppress(BackendError):
            self._obstacle = obstacle
            if (loaded := self._site.load()) and loaded[0].obstacle != obstacle:
                self._site.save(replace(loaded[0], obstacle=obstacle))
