"""Answer "why?" for a model server or a notebook, from its status."""

from msgspec.structs import replace

from oarlock.backends.protocols import Backend
from oarlock.client.diagnosis import Diagnosis
from oarlock.core.error_patterns import HINTS
from oarlock.core.errors import BackendError
from oarlock.core.states import Cause, State
from oarlock.core.text import pluralize
from oarlock.job.serving_status import NOTEBOOK, ServiceStatus


def explain_services(backend: Backend, name: str) -> Diagnosis | None:
    """Explain the service of that name. Of several, the one in the most trouble comes first."""
    try:
        found = sorted(backend.services.all(name), key=lambda each: (not each.is_stuck, each.is_settled))
    except BackendError:  # The user asked about a job, and may have no right to read Deployments.
        return None
    if not found:
        return None
    first, *others = map(diagnose_service, found)
    return replace(first, details=(*first.details, *(each.summary for each in others)))


def diagnose_service(status: ServiceStatus) -> Diagnosis:
    title, failure, details = status.title, status.failure, []
    counts = f"{status.available} of {pluralize(status.desired, 'replica')}"
    problem = failure.message if failure else status.reason.rstrip(".") or "its replicas are starting"
    hint = failure.hint if failure else status.hint
    if hint == HINTS[Cause.ERROR]:  # That one tells how to try a job again.
        hint = "Fix the error above, then update it, or start it again with --replace."
    if status.state is State.STOPPED:
        summary = f"{title} is stopped{': ' if status.reason else ''}{status.reason}."
        hint = f"oarlock notebook start --name {status.name}" if status.kind == NOTEBOOK else _scale_up(status)
    elif status.is_settled:
        summary, hint = f"{title} is ready, with {counts}.", ""
        if failure:
            details.append(f"A replica has been restarted. The last time, {failure.message}")
    elif any(each.is_ready and not each.is_current for each in status.instances):
        summary = f"The update of {title} {'fails' if status.is_stuck else 'is not ready yet'}: {problem}"
        models = f" {status.models[1]}" if len(status.models) > 1 else ""
        details.append(f"The earlier replicas go on serving{models}: {counts} ready.")
    elif status.available >= status.desired:
        summary = f"{title} has {counts} ready, and waits for others to end."
    elif status.available:
        summary = f"{title} has only {counts} ready: {problem}"
    else:
        summary = f"{title} {'cannot start' if status.is_stuck else 'is not ready yet'}: {problem}"
    return Diagnosis(
        name=status.name,
        state=status.state,
        summary=summary,
        details=tuple(details),
        last_lines=failure.last_lines if failure else (),
        hint=hint or None,
        failure=failure,
    )


def _scale_up(status: ServiceStatus) -> str:
    version = f" --version {status.version}" if status.version else ""
    return f"oarlock serve update --name {status.name}{version} --replicas 1"
