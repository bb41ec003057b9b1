"""Read from jobs what a version is to remember of them."""

import posixpath
from contextlib import suppress
from functools import partial
from itertools import islice

import msgspec

from oarlock.backends.protocols import Backend
from oarlock.client.evaluations import Evaluations
from oarlock.client.metrics import MetricReader
from oarlock.client.selection import replica_name
from oarlock.core.errors import BackendError
from oarlock.core.models import Lineage, ModelEvaluation, ModelVersion
from oarlock.core.text import masked_data, without_credentials
from oarlock.job.status import JobStatus

_MAX_VALUES = 50
_MAX_SETTING = 2000
_LEFT_OUT = ("name", "kind", "command", "args", "objects")  # The command is kept apart, since it has its own masking.


def shared_path(backend: Backend, job: str, path: str) -> str:
    """Return the path as other jobs see it. It is never used again, not even by a job of the same name."""
    return posixpath.normpath(posixpath.join(backend.files.share_output(job)[0], path))


def lineage_of(backend: Backend, status: JobStatus, shared: str) -> Lineage:
    job, ran = backend.submitter.submitted(status.name, _ignore), backend.records.provenance(status.name)
    data = masked_data(msgspec.to_builtins(job))
    for role in data.get("roles", {}).values():
        role.pop("command", None), role.pop("args", None)
    settings = {key: each for key, each in data.items() if key not in _LEFT_OUT and len(str(each)) <= _MAX_SETTING}
    metrics = {}
    with suppress(BackendError):  # Its log may be gone.
        lead = partial(replica_name, requested=None)
        found = MetricReader(backend, status.name, lead, (), "auto", _ignore).read()
        metrics = {name: each.last for name, each in islice(found.items(), _MAX_VALUES)}
    image = ran.image or job.image
    code = ran.code
    return Lineage(
        status.name,
        shared,
        status.uid,
        status.kind,
        ran.command,
        code.commit,
        code.dirty,
        code.digest,
        image,
        settings,
        metrics,
    )


def evaluates(status: JobStatus, version: ModelVersion) -> bool:
    """An evaluation is of a version if it names that version, or has read the file that the version is a copy of."""
    if not (evaluation := status.evaluation):
        return False
    is_named = (evaluation.model_name, evaluation.model_version) == (version.name, str(version.number))
    is_of_original = version.lineage is not None and evaluation.model_path == version.lineage.path
    return is_of_original or (is_named and not evaluation.model_job and status.created_at >= int(version.created_at))


def evaluation_of(backend: Backend, status: JobStatus) -> ModelEvaluation:
    results = Evaluations(backend, _ignore).get(status.name)
    dataset = results.evaluation.dataset_path and without_credentials(results.evaluation.dataset_path)
    values = dict(islice(results.values.items(), _MAX_VALUES))
    return ModelEvaluation(
        status.name, status.uid, status.state.value, status.ended_at, dataset, values, tuple(results.missed)
    )


def _ignore(notice: str) -> None:
    pass
