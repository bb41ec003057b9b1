"""The sidecar that reads an evaluation's results, holds them against its requirements, and prints them."""

from collections.abc import Iterator

from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.objects.blueprint import RUN, Blueprint
from oarlock.backends.kubernetes.objects.helpers import add_guest
from oarlock.backends.kubernetes.objects.programs import JUDGE
from oarlock.formats.pod_writer import PodDraft, write_pod
from oarlock.job.plan import SCRIPTS, RolePlan
from oarlock.job.template import literal

_CODE, _GATHERER = "/oarlock/judge", "evaluate.sh"


def add_judge(pod: PodDraft, blueprint: Blueprint, role: RolePlan) -> None:
    if not (evaluation := blueprint.job.evaluation):
        return
    work, source = f"{blueprint.scratch(role)}/results", JUDGE.source(blueprint.id)
    variables = {"OARLOCK_RESULTS": work, "OARLOCK_REQUIRE": str(role.env["OARLOCK_REQUIRE"])}
    if role.has_command:
        judge = add_guest(pod, blueprint, record.JUDGE, [*JUDGE.command, "--print", "--stay"])
    elif holding := pod.mount_holding(path := evaluation.metrics_path or ""):
        # With no command to wrap, it gathers the files too, once it is told that the pod is ending.
        judge = add_guest(pod, blueprint, record.JUDGE, ["sh", f"{_CODE}/{_GATHERER}"])
        judge["volumeMounts"] = [holding[0] | {"readOnly": True}]
        judge["startupProbe"] = {
            "exec": {"command": ["test", "-e", f"{work}/watching"]},
            "periodSeconds": 1,
            "failureThreshold": 120,
        }
        source["configMap"]["items"].append({"key": _GATHERER, "path": _GATHERER})
        variables |= {"METRICS_PATH": path, "OARLOCK_JUDGE": " ".join([*JUDGE.command, "--print"])}
    else:
        return
    env = [{"name": name, "value": literal(value)} for name, value in variables.items()]
    judge |= {"restartPolicy": "Always", "workingDir": _CODE, "env": env}
    pod.mount("oarlock-judge", source, _CODE, judge)
    pod.mount("oarlock-run", {}, RUN, judge)


def judge_code(blueprint: Blueprint) -> dict[str, str]:
    return JUDGE.code() | {_GATHERER: (SCRIPTS / _GATHERER).read_text("utf-8")} if blueprint.job.evaluation else {}


def judge_notices(blueprint: Blueprint) -> Iterator[str]:
    evaluation, role = blueprint.job.evaluation, blueprint.plan.roles[0]
    if not evaluation or role.has_command:
        return
    if not write_pod(blueprint.plan, role, {}, {}, {}).mount_holding(evaluation.metrics_path or ""):
        yield "No results will be kept: with an image's own command, they must be written to a mounted volume."
