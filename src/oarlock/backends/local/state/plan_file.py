"""The plan, the environment and the origin that a job, or a group's children, start from."""

import os

import msgspec

from oarlock.backends.local.state.folder import JobFolder, write_private
from oarlock.core.errors import BackendError
from oarlock.job.plan import Plan
from oarlock.job.provenance import Origin

VERSION = 1


class _StoredPlan(msgspec.Struct):
    version: int
    plan: msgspec.Raw


def write_plan(folder: JobFolder, plan: Plan, environment: dict[str, str]) -> None:
    """Fill a new folder."""
    stored = _StoredPlan(VERSION, msgspec.Raw(msgspec.json.encode(plan)))
    write_private(folder.path / "plan.json", msgspec.json.encode(stored))
    write_private(folder.path / "environ", b"\0".join(os.fsencode(f"{k}={v}") for k, v in environment.items()))
    folder.output.mkdir(mode=0o700)


def write_size(folder: JobFolder, replicas: int) -> None:
    write_private(folder.size, str(replicas).encode())


def read_plan(folder: JobFolder) -> Plan:
    """Return the plan, with as many replicas as the job has been scaled to."""
    file = folder.path / "plan.json"
    try:
        stored = msgspec.json.decode(file.read_bytes(), type=_StoredPlan)
        if stored.version > VERSION:
            raise BackendError(f"{file} was written by a newer Oarlock. Upgrade this one.")
        plan = msgspec.json.decode(stored.plan, type=Plan)
        return plan.resized(msgspec.json.decode(folder.size.read_bytes(), type=int)) if folder.size.exists() else plan
    except msgspec.DecodeError as error:
        raise BackendError(f"{file} is damaged ({error}). Delete the job.") from None


def read_environment(folder: JobFolder) -> dict[str, str]:
    """Return the submitter's environment. Its PWD is the folder that they submitted from."""
    entries = os.fsdecode((folder.path / "environ").read_bytes()).split("\0")
    return {name: value for name, _, value in (entry.partition("=") for entry in entries)}


def write_origin(folder: JobFolder, origin: Origin) -> None:
    write_private(folder.origin, msgspec.json.encode(origin))


def read_origin(folder: JobFolder) -> Origin:
    """The folders of release 0.1.0 have none, and a job runs the same without it."""
    try:
        return msgspec.json.decode(folder.origin.read_bytes(), type=Origin)
    except (FileNotFoundError, msgspec.DecodeError):
        return Origin()
