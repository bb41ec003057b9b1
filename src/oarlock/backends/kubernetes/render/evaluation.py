"""The sidecar that reads an evaluation's results, checks them against its requirements, and prints them."""

from collections.abc import Iterator

from oarlock.backends.kubernetes.render import runtime_files
from oarlock.backends.kubernetes.render.context import RenderContext
from oarlock.backends.kubernetes.render.folders import RUN, STORAGE, scratch
from oarlock.backends.kubernetes.render.helpers import add_helper
from oarlock.formats.pod_writer import PodDraft, put_variables, write_pod
from oarlock.job.plan import RolePlan
from oarlock.job.template import escape_references
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.saved_results import FILE_ON_CLAIM

_CODE, _GATHERER = "/oarlock/results-checker", "evaluate.sh"
_COMMAND = runtime_files.command("check_results")


def add_results_checker(pod: PodDraft, context: RenderContext, role: RolePlan) -> None:
    if not (evaluation := context.job.evaluation):
        return
    work, source = f"{scratch(role)}/results", runtime_files.volume_source(context.code_config_map)
    variables = {"OARLOCK_RESULTS": work, "OARLOCK_REQUIRE": str(role.env["OARLOCK_REQUIRE"])}
    if role.has_command:
        checker = add_helper(pod, context, keys.RESULTS_CONTAINER, [*_COMMAND, "--print", "--stay"])
        if context.job.storage:
            on_claim = f"{STORAGE}/{FILE_ON_CLAIM.format(attempt='$(OARLOCK_ATTEMPT)')}"
            put_variables(pod.main, last=[{"name": "OARLOCK_RESULTS_COPY", "value": on_claim}])
    elif holding := pod.mount_holding(path := evaluation.metrics_path or ""):
        # With no command to wrap, it gathers the files too, once it is told that the pod is ending.
        checker = add_helper(pod, context, keys.RESULTS_CONTAINER, ["sh", f"{_CODE}/{_GATHERER}"])
        checker["volumeMounts"] = [holding[0] | {"readOnly": True}]
        checker["startupProbe"] = {
            "exec": {"command": ["test", "-e", f"{work}/watching"]},
            "periodSeconds": 1,
            "failureThreshold": 120,
        }
        source["configMap"]["items"].append({"key": _GATHERER, "path": _GATHERER})
        variables |= {"METRICS_PATH": path, "OARLOCK_JUDGE": " ".join([*_COMMAND, "--print"])}
    else:
        return
    env = [{"name": name, "value": escape_references(value)} for name, value in variables.items()]
    checker |= {"restartPolicy": "Always", "workingDir": _CODE, "env": env}
    pod.mount("oarlock-results-checker", source, _CODE, checker)
    pod.mount("oarlock-run", {}, RUN, checker)


def files(context: RenderContext) -> dict[str, str]:
    """Return what the checker needs in the ConfigMap of Oarlock's code."""
    return runtime_files.code() | runtime_files.scripts([_GATHERER]) if context.job.evaluation else {}


def notices(context: RenderContext) -> Iterator[str]:
    evaluation, role = context.job.evaluation, context.plan.roles[0]
    if not evaluation or role.has_command:
        return
    if not write_pod(context.plan, role, {}, {}, {}).mount_holding(evaluation.metrics_path or ""):
        yield "No results will be kept: with an image's own command, they must be written to a mounted volume."
