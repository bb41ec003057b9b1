"""Read Apache Submarine's ExperimentSpec."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any
from urllib.parse import quote as percent_encoded

from oarlock.core.errors import FieldPath, InvalidInputError, InvalidJobError
from oarlock.core.text import Notify, join_words, log_notice, match_spelling, near_match, quote
from oarlock.core.values import parse_memory, to_valid_name
from oarlock.formats.draft import Draft
from oarlock.job.model import Job
from oarlock.job.schema import STRING_MAP, JsonObject, MapOf, Schema, object_of, validate
from oarlock.job.status import JobStatus
from oarlock.job.template import OPERATOR_LABEL

_KINDS = {"tensorflow": "tfjob", "pytorch": "pytorchjob", "xgboost": "xgboostjob"}
_RESOURCES = {"cpu": "cpu", "memory": "memory", "nvidia.com/gpu": "gpus", "gpu": "gpus"}
_CODE = "/code"
ENVIRONMENT = object_of(
    "name image dockerImage description",
    kernelSpec=object_of("name", channels=[str], condaDependencies=[str], pipDependencies=[str]),
)


def _spec_schema(number: Schema, boolean: Schema) -> Schema:
    return object_of(
        meta=object_of("name namespace framework cmd experimentId", envVars=STRING_MAP, tags=[str]),
        environment=ENVIRONMENT,
        spec=MapOf(
            object_of(
                "name image cmd resources cpu memory gpu", replicas=number, envVars=STRING_MAP, resourceMap=STRING_MAP
            )
        ),
        code=object_of("syncMode url", git=object_of("url branch username password", trustCerts=boolean)),
        experimentHandlerSpec=STRING_MAP,
    )


SPEC = _spec_schema(int, bool)
TEMPLATE_SPEC = _spec_schema(str, str)
"""In a template, any value may still be a placeholder."""
NAME_LABEL = "submarine-experiment-name"
Environments = Callable[[], Iterable[JsonObject]]
"""Such a function returns the stored environments."""


def job_from_submarine(spec: Mapping[str, Any], *, notify: Notify = log_notice) -> Job:
    """Return the job that an ExperimentSpec describes."""
    return read_spec(spec).job(notify)


def submarine_selector(spec: Mapping[str, Any], *, legacy: bool = False) -> str:
    """Return the label selector for the pods of an ExperimentSpec's job. `legacy` is for operators up to 1.5."""
    meta = validate(spec, SPEC, unknown=lambda *_: None).get("meta", {})
    return f"{'' if legacy else OPERATOR_LABEL}job-name={_job_name(meta)}"


def as_stored(written: Mapping[str, Any], experiment_id: str) -> JsonObject:
    """Return a spec as Submarine does: typed, with its id, its defaults and each role's resources as a mapping."""
    spec: JsonObject = validate(written, SPEC, unknown=lambda *_: None)
    meta = spec["meta"]
    spec["meta"] = {
        "envVars": {},
        "tags": [],
        **meta,
        "name": meta.get("name", "").lower(),
        "experimentId": experiment_id,
    }
    for role in spec["spec"].values():
        role["resourceMap"] = role.get("resourceMap", {}) | parse_resources(role.get("resources", ""))
        role.setdefault("replicas", 1)
    return spec


def outline(status: JobStatus) -> JsonObject:
    """Reconstruct as much of an ExperimentSpec as the job's status allows."""
    framework = next((name for name, kind in _KINDS.items() if kind == status.kind), status.kind)
    meta = {"name": status.labels[NAME_LABEL], "framework": framework, "experimentId": status.name}
    counts = Counter(replica.role.capitalize() for replica in status.replicas)
    return {"meta": meta, "environment": {}, "spec": {role: {"replicas": count} for role, count in counts.items()}}


def read_spec(written: Mapping[str, Any], environments: Environments = tuple) -> Draft:
    """Read an ExperimentSpec into a draft of a job."""
    draft = Draft("an ExperimentSpec")
    spec = validate(written, SPEC, unknown=draft.add_unknown_field_notice)
    if "meta" not in spec:
        stray = match_spelling("metadata", map(str, written))
        fix = "Write meta, or for a Kubeflow manifest add its apiVersion and kind."
        raise InvalidJobError(
            (stray or "meta",), f"{'is not a field of an ExperimentSpec' if stray else 'is missing'}. {fix}"
        )
    meta = spec["meta"]
    _read_meta(draft, meta)
    _read_environment(draft, spec.get("environment", {}), environments)
    variables = {"JOB_ID": "$(OARLOCK_JOB)", "SUBMARINE_TENSORBOARD_LOG_DIR": "$(OARLOCK_LOGDIR)"}
    variables |= _read_code(draft, spec.get("code", {}))
    if spec.get("experimentHandlerSpec"):
        draft.add_notice(("experimentHandlerSpec",), "is left out: no data is copied from HDFS. Mount it with --data.")

    if not (roles := spec.get("spec")):
        raise InvalidJobError(("spec",), "is missing. Add it, with a role such as Worker.")
    draft.set(("roles",), ("spec",), {})
    for name, role in roles.items():
        if name.lower() in draft.fields["roles"]:
            raise InvalidJobError(("spec", name), "is a second spelling of a role. Keep one of the two.")
        _read_role(draft, name, role)
        # A role's variables replace the experiment's.
        own: FieldPath = ("spec", name) if role.get("envVars") else ("meta",)
        draft.set(("roles", name.lower(), "env"), (*own, "envVars"), role.get("envVars") or meta.get("envVars"))
    draft.hoist_shared("env")
    if "ps" not in draft.fields["roles"]:  # A job's GPUs would not reach its parameter servers.
        draft.hoist_shared("resources")
    draft.fields["env"] = variables | draft.fields.get("env", {})
    draft.set(("run",), ("spec",), {"backoff_limit": 3, "clean_task_policy": "None"})
    return draft


def _job_name(meta: JsonObject) -> str:
    if not (name := meta.get("experimentId") or meta.get("name", "").strip()):
        raise InvalidJobError(("meta", "name"), "is missing. Give the experiment a name.")
    return to_valid_name(name)


def _read_meta(draft: Draft, meta: JsonObject) -> None:
    framework = meta.get("framework")
    if (kind := _KINDS.get(str(framework).strip().lower())) is None:
        problem = "is missing" if framework is None else f"{quote(framework)} is not a supported framework"
        raise InvalidJobError(("meta", "framework"), f"{problem}. Use {join_words(_KINDS, 'or')}, in any letter case.")
    draft.set(("kind",), ("meta", "framework"), kind)
    name, origin = _job_name(meta), "experimentId" if meta.get("experimentId") else "name"
    draft.set(("name",), ("meta", origin), name)
    if name != meta[origin].lower():
        draft.add_notice(("meta", origin), f"cannot be a job's name as it is, so the job is {name!r}.")
    if meta.get("namespace"):
        draft.add_notice(("meta", "namespace"), "is not used, as in Submarine. -n picks the namespace.")
    draft.set(("labels",), ("meta", "name"), {NAME_LABEL: to_valid_name(meta.get("name") or name)})
    if tags := meta.get("tags"):
        draft.set(("annotations",), ("meta", "tags"), {"submarine-experiment-tags": ",".join(tags)})
    draft.set(("command",), ("meta", "cmd"), _words(draft, ("meta", "cmd"), meta.get("cmd")))


def _read_environment(draft: Draft, environment: JsonObject, environments: Environments) -> None:
    name, origin = environment.get("name"), ("environment", "name" if environment.get("name") else "kernelSpec")
    stored = {each["name"]: each for each in environments()} if name else {}
    whole = stored.get(name, {}) | {key: value for key, value in environment.items() if value}
    draft.set(("image",), ("environment", "image"), whole.get("image") or whole.get("dockerImage") or None)
    if name and name not in stored:
        fix = f" Did you mean {meant!r}?" if (meant := near_match(name, stored)) else ""
        draft.add_notice(origin, f"is left out: no stored environment is named {quote(name)}.{fix}")
    if whole.get("kernelSpec"):
        draft.add_notice(
            origin, "gives only its image: no conda environment is made. --requirements installs with pip."
        )


def _words(draft: Draft, origin: FieldPath, command: str | None) -> list[str] | None:
    words = (command or "").split()
    if any(word in ("&&", "||", "|", ">", ";") or word[0] in "'\"" or word[-1] == ";" for word in words):
        draft.add_notice(
            origin, "is split at spaces and read by no shell, as in Submarine. Put shell text in a script."
        )
    return words or None


def _read_role(draft: Draft, name: str, role: JsonObject) -> None:
    field, path = ("roles", name.lower()), ("spec", name)
    draft.set(field, path, {"replicas": role.get("replicas", 1), "restart_policy": "OnFailure"})
    draft.set((*field, "image"), (*path, "image"), role.get("image") or None)
    draft.set((*field, "command"), (*path, "cmd"), _words(draft, (*path, "cmd"), role.get("cmd")))
    amounts = role.get("resourceMap", {}) | {key: role[key] for key in ("cpu", "memory", "gpu") if key in role}
    try:
        resources = dict(_resources(amounts | parse_resources(role.get("resources", ""))))
    except InvalidInputError as error:
        raise InvalidJobError((*path, "resources"), str(error)) from None
    draft.set((*field, "resources"), (*path, "resources"), resources or None)


def parse_resources(text: str) -> dict[str, str]:
    """Parse text such as `cpu=1,memory=1024M,nvidia.com/gpu=1`."""
    amounts: dict[str, str] = {}
    for item in filter(str.strip, text.split(",")):
        key, _, amount = (part.strip() for part in item.partition("="))
        if not key or not amount:
            raise InvalidInputError(f"{quote(item)} is not NAME=AMOUNT. Write it like cpu=1,memory=1024M.")
        if key.lower() in amounts:
            raise InvalidInputError(f"{quote(key)} is there twice. Keep one of the two.")
        amounts[key.lower()] = amount
    return amounts


def _resources(amounts: Mapping[str, str]) -> Iterator[tuple[str, object]]:
    devices = {key: amount for key, amount in amounts.items() if key not in _RESOURCES}
    for key in (key for key in devices if "/" not in key):
        raise InvalidInputError(f"{quote(key)} is not a resource. Use cpu, memory, nvidia.com/gpu or VENDOR/DEVICE.")
    yield from ((_RESOURCES[key], amount) for key, amount in amounts.items() if key in _RESOURCES)
    if devices:
        yield "devices", devices
    if memory := amounts.get("memory"):  # Submarine's limit is twice the request.
        parse_memory(memory)
        yield "memory_limit", re.sub(r"[0-9.]+", lambda n: f"{(Decimal(n[0]) * 2).normalize():f}", memory, count=1)


def _read_code(draft: Draft, code: JsonObject) -> dict[str, str]:
    """Read the spec's `code` into the draft, and return the variables that go with it."""
    git = code.get("git", {})
    url = git.get("url") or code.get("url")  # Up to Submarine 0.7, the URL stood beside syncMode.
    if code.get("syncMode", "").lower() in ("hdfs", "nfs", "s3"):
        draft.add_notice(("code", "syncMode"), f"{quote(code['syncMode'])} fetches nothing, as in Submarine. Use git.")
        return {}
    if not url:
        if code:
            raise InvalidJobError(("code", "git", "url"), "is missing. Name the repository, or remove code.")
        return {}
    if git.get("username") or git.get("password"):
        login = ":".join(percent_encoded(git.get(key, ""), safe="") for key in ("username", "password"))
        url, uses = re.subn(r"^(https?://)([^/]*@)?", lambda start: f"{start[1]}{login}@", url)
        if not uses:
            draft.add_notice(("code", "git", "username"), "is not used: only an http or https URL takes a login.")
    sync = {"source": url, "branch": git.get("branch") or None, "root": _CODE, "folder": "current"}
    draft.set(("sync",), ("code", "git"), sync | {"ssh_secret": "git-creds" if url.startswith("ssh://") else None})
    draft.set(("sync", "source"), ("code", "git", "url") if git.get("url") else ("code", "url"), None)
    return {"CODE_PATH": _CODE} | ({"GIT_SSL_NO_VERIFY": "true"} if git.get("trustCerts") else {})
