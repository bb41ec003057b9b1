"""Hold what the routes share: the client, the catalog, remembered answers and a cached list of jobs."""

import itertools
import re
import threading
import time
from collections.abc import Callable
from functools import lru_cache
from urllib.parse import unquote

import msgspec

from oarlock.builders.batch import LocatedJob, check_names, preview_all, submit_all
from oarlock.client.catalog import Catalog
from oarlock.client.jobs import Client
from oarlock.core.errors import InvalidInputError
from oarlock.core.text import MASK, Notify
from oarlock.formats.document import Document
from oarlock.formats.files import FileInputs, entries_from_documents
from oarlock.job.status import CronStatus, JobStatus
from oarlock.server.answers import Answers
from oarlock.server.notebook_links import NotebookLinks

_MAX_METRIC_READERS = 32


class ServerContext:
    def __init__(self, open_client: Callable[[Notify], Client], catalog: Catalog, notify: Notify) -> None:
        self._open_client, self._notify, self._notified = open_client, notify, set[str]()
        self.client, self.catalog = open_client(self._notify_once), catalog
        self.metric_reader = lru_cache(_MAX_METRIC_READERS)(self.client.metric_reader)
        """The latest readers are kept, so that a page's polls read only what is new."""
        self.answers, self.notebook_links = Answers(), NotebookLinks(self.client)
        self._started, self._numbers = int(time.time() * 1000), itertools.count(1)
        self._notebook_numbers = itertools.count(1)
        self._listing, self._jobs, self._fresh_until, self._changes = threading.Lock(), list[JobStatus](), 0.0, 0

    def jobs(self) -> list[JobStatus]:
        """List jobs, newest first. The list is cached, so that however many pages poll, at most a quarter of the time
        goes to listing.
        """
        is_usable = self._fresh_until > 0 and time.monotonic() - self._fresh_until < 5
        if self._listing.acquire(blocking=not is_usable):
            try:
                if (began := time.monotonic()) >= self._fresh_until:
                    changes, self._jobs = self._changes, self.client.list()
                    age = max(4 * (time.monotonic() - began), 0.5)
                    self._fresh_until = began + age if changes == self._changes else 0
            finally:
                self._listing.release()
        return self._jobs

    def invalidate_jobs(self) -> None:
        """Make the next call of `jobs` list them afresh."""
        self._changes, self._fresh_until = self._changes + 1, 0

    def new_experiment_id(self) -> str:
        return f"experiment-{self._started}-{next(self._numbers):04}"

    def new_notebook_id(self) -> str:
        return f"notebook_{self._started}_{next(self._notebook_numbers):04}"

    def client_for(self, notify: Notify) -> Client:
        """Return a client whose notices go to one request's answer."""
        return self._open_client(notify)

    def read(self, documents: list[Document], source: str, notify: Notify) -> list[LocatedJob]:
        """Read the jobs in the documents. Relative paths start at the server's working folder."""
        jobs = []
        for entry in entries_from_documents(documents, source, FileInputs(stored=self.catalog.specs)):
            with entry.locating_errors():
                jobs.append(LocatedJob(job := entry.read(notify), entry.locating_errors))
                if re.search(
                    f'"{re.escape(MASK)}"|:{re.escape(MASK)}@|//{re.escape(MASK)}@', unquote(msgspec.json.encode(job))
                ):
                    raise InvalidInputError(f"{source}: has {MASK} where a secret was masked. Give that value again.")
        check_names(jobs)
        return jobs

    def check(self, jobs: list[LocatedJob], notify: Notify) -> None:
        preview_all(self._open_client(notify), jobs)

    def submit(
        self, jobs: list[LocatedJob], notify: Notify, *, replace: bool
    ) -> list[tuple[Client, JobStatus | CronStatus]]:
        return submit_all(self._open_client, jobs, notify, replace=replace)

    def _notify_once(self, notice: str) -> None:
        if notice not in self._notified and len(self._notified) < 1000:
            self._notified.add(notice)
            self._notify(notice)
