"""Apply flags to a job, which is either empty or read from a file."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Any

import msgspec
from msgspec.structs import replace

from oarlock.builders.flags import WORKERS, JobFlag, job_flags, sweep_flags
from oarlock.core.errors import FieldPath, InvalidInputError, InvalidJobError
from oarlock.core.values import parse_cpu, parse_memory
from oarlock.frameworks import framework_for
from oarlock.frameworks.base import Framework
from oarlock.frameworks.planning import with_defaults
from oarlock.job.model import Job, Role
from oarlock.job.queue import with_queue_from_labels
from oarlock.job.reading import read_job
from oarlock.job.renaming import with_hosts_renamed
from oarlock.job.template import escape_references

_OPPOSITES = {"minimize": "maximize", "maximize": "minimize"}


class Overrides:
    """These are the flags that were given. They override the file, even what it says for one role."""

    def __init__(
        self, values: Mapping[str, Any], command: Sequence[str], display_name: Callable[[str], str] = lambda name: name
    ) -> None:
        """`values` is keyed by each flag's `key`. `display_name` says what errors call a flag, or COMMAND."""
        self._flags = (*job_flags(), *(flag for flag in sweep_flags() if flag.key in values))
        self._given = [(flag, values[flag.key]) for flag in self._flags if _is_given(flag, values.get(flag.key))]
        self._command, self._display_name = list(command), display_name
        self._sources: dict[FieldPath, str] = {}
        self._escape: Callable[[Any], Any] = lambda text: text

    def apply(self, job: Job) -> Job:
        framework = framework_for(job.kind)
        suitable = {flag.key for flag, _ in self._given if flag.applies_to(framework)}
        for flag, _ in self._given:
            if flag.key not in suitable:
                fix = f"'oarlock submit {framework.kind} --help' lists its flags."
                raise InvalidInputError(f"{flag.name} is not a flag of a {framework.kind}. {fix}")
        self._given = [(flag, value) for flag, value in self._given if flag.applies_to(framework)]
        if job.conventions == "kubernetes":
            self._escape = lambda text: escape_references(text) if isinstance(text, str) else text
        job = with_queue_from_labels(job)  # So --queue-name overrides a label of the file too.
        if isinstance(name := next((value for flag, value in self._given if flag.path == ("name",)), None), str):
            job = with_hosts_renamed(job, name)
        data = msgspec.to_builtins(with_defaults(job) if job.roles else job)
        if self._command:
            self._set_command(data)
        for flag, value in self._given:
            if not flag.role:
                self._apply(data, flag, flag.path, value)
        self._count_replicas(data, framework)
        for flag, value in self._given:
            for role in self._roles_of(flag, data["roles"], framework) if flag.role and not flag.is_count else ():
                # Settings for a role do not by themselves give it replicas.
                data["roles"].setdefault(role, {"replicas": 0})
                self._apply(data, flag, ("roles", role, *flag.path), value)
        return self._raise_limits(read_job(data))

    @contextmanager
    def attributing_errors(self, *, only_given: bool) -> Iterator[None]:
        """Make an error about a field name the flag that set it or, without `only_given`, the flag that would."""
        try:
            yield
        except InvalidJobError as error:
            where = error.where or self.flag_for(error.path, only_given=only_given)
            raise InvalidJobError(error.path, error.problem, where) from None

    def flag_for(self, field: FieldPath, *, only_given: bool) -> str | None:
        sources = dict(reversed(self._sources.items()))
        if not only_given:
            flags = sorted(
                self._flags, key=lambda flag: flag.path != field
            )  # A field's own flag, before its section's.
            sources |= {
                flag.path: flag.name for flag in flags if not flag.role and not flag.kind and flag.path not in sources
            }
            sources |= {("command",): "COMMAND", ("args",): "COMMAND", ("kind",): "KIND", ("namespace",): "namespace"}
        within = (name for path, name in sources.items() if path == field[: len(path)])
        around = (name for path, name in sources.items() if field and field == path[: len(field)])
        source = next(within, None) or next(around, None)
        return source and self._display_name(source)

    def _set_command(self, data: dict[str, Any]) -> None:
        """Replace the command, and drop the args that were written for it. Args for an image's own command stay."""
        setup = framework_for(data["kind"]).setup_roles
        for holder in (data, *(role for name, role in data.get("roles", {}).items() if name not in setup)):
            if "command" in holder or "command" in data:
                holder.pop("args", None)
        words = [self._escape(word) for word in self._command]
        self._set(data, ("command",), _unquoted(words[0]) if len(words) == 1 else words, "COMMAND")

    def _raise_limits(self, job: Job) -> Job:
        """Raise a limit from the file where a flag requests more than it allows."""
        roles = dict(job.roles)
        for (name, role), (field, parse) in product(job.roles.items(), (("cpu", parse_cpu), ("memory", parse_memory))):
            request, is_flag = self._resource(job, name, field)
            limit, limit_is_flag = self._resource(job, name, f"{field}_limit")
            if is_flag and limit and not limit_is_flag and parse(limit) < parse(request):
                roles[name] = replace(role, resources=replace(roles[name].resources, **{f"{field}_limit": request}))
        return replace(job, roles=roles)

    def _resource(self, job: Job, role: str, field: str) -> tuple[Any, bool]:
        """Return a role's value for a resource, and whether a flag gave it."""
        if (own := getattr(job.roles[role].resources, field)) is not None:
            return own, ("roles", role, "resources", field) in self._sources
        return getattr(job.resources, field), ("resources", field) in self._sources

    def _roles_of(self, flag: JobFlag, roles: Mapping[str, Any], framework: Framework) -> list[str]:
        """Return the roles that a flag applies to. As in Arena, --chief-* and --worker-image can reach others."""
        present = [name for name, role in roles.items() if role.get("replicas", 1)]
        if flag.role == "chief" and present == ["worker"] and roles["worker"].get("replicas", 1) == 1:
            return present  # Arena makes a chief of a job's only worker.
        if flag.name == "--worker-image":
            own = {each.role for each, _ in self._given if each.path == flag.path}
            others = [name for name in present if name in ("chief", "evaluator") and name not in own]
            return [*others, framework.worker_role] if "worker" in present or not others else others
        return [flag.role_in(framework)]

    def _count_replicas(self, data: dict[str, Any], framework: Framework) -> None:
        counts = {flag.role: (flag, value) for flag, value in self._given if flag.is_count}
        job, roles = read_job(data), data.setdefault("roles", {})
        if "worker" in counts or not roles:
            flag, value = counts.pop("worker", (WORKERS, framework.default_workers))
            self._sources["roles", "worker", "replicas"] = flag.name
            self._sources["roles", framework.worker_role, "replicas"] = flag.name
            workers = read_job({"kind": job.kind, "roles": {"worker": {"replicas": value}}}).roles["worker"].replicas
            for role, number in framework.replicas_for_workers(job, workers).items():
                roles.setdefault(role, {})["replicas"] = number
        for flag, value in counts.values():
            self._set(
                data, ("roles", flag.role_in(framework), "replicas"), int(value) if flag.is_switch else value, flag.name
            )

    def _apply(self, data: dict[str, Any], flag: JobFlag, path: tuple[str, ...], value: Any) -> None:
        for text in value if flag.repeats else [value]:
            if path == ("pass_env",) or (path == ("env",) and isinstance(text, str) and "=" not in text):
                self._pass_variable(data, text, flag.name)
                continue
            try:
                item = flag.flag.parse(text) if flag.flag.parse and isinstance(text, str) else text
            except InvalidInputError as error:
                raise InvalidJobError(path, str(error), self._display_name(flag.name)) from None
            if isinstance(item, list):
                earlier = _parent(data, path)[path[-1]] if path in self._sources else []
                self._set(data, path, [*earlier, *item], flag.name)
            elif flag.appends:
                self._append(data, flag, path, item)
            elif isinstance(item, dict):
                for key, each in item.items():
                    if path[0] == "sweep" and (*path, key) in self._sources:
                        raise InvalidJobError(path, f"{key} is given twice. Put all of its values in one.", flag.name)
                    self._set(data, (*path, key), self._escape(each) if path == ("env",) else each, flag.name)
            else:
                self._set(data, path, item, flag.name)

    def _pass_variable(self, data: dict[str, Any], name: Any, source: str) -> None:
        """Pass a variable on, in place of any value that the file gives it."""
        holders = (data, *data.get("roles", {}).values())
        for variables in (holder.get(field, {}) for holder in holders for field in ("env", "secret_env")):
            variables.pop(str(name), None)
        if name not in (passed := data.setdefault("pass_env", [])):
            passed.append(name)
        self._sources["pass_env", passed.index(name)] = source

    def _append(self, data: dict[str, Any], flag: JobFlag, path: tuple[str, ...], item: Any) -> None:
        items = _parent(data, path).setdefault(path[-1], [])
        same = flag.same and item.get(flag.same)
        from_file = (at for at in range(len(items)) if (*path, at) not in self._sources)
        at = next((at for at in from_file if same and items[at].get(flag.same) == same), len(items))
        items[at : at + 1] = [item]
        self._sources[*path, at] = flag.name

    def _set(self, data: dict[str, Any], path: tuple[str, ...], value: object, source: str) -> None:
        _parent(data, path)[path[-1]] = value
        if path[0] == "sweep" and (opposite := _OPPOSITES.get(path[1])) and ("sweep", opposite) not in self._sources:
            data["sweep"].pop(opposite, None)
        self._sources[path] = source
        if path[0] in ("env", "secret_env") and path[-1] in data.get("pass_env", ()):
            data["pass_env"].remove(path[-1])
        # A role's own selector replaces the job's, so it needs the label too.
        if path[:2] == ("placement", "selector"):
            for role in (role for role in data.get("roles", {}).values() if role.get("selector")):
                role["selector"][path[2]] = value
        if path[0] in Role.__struct_fields__:
            framework = framework_for(data["kind"])
            for name, role in data.get("roles", {}).items():
                is_kept = name in framework.setup_roles and path[0] != "env"
                if not is_kept and (path[-1] != "gpus" or framework.shares_gpus(name)):
                    _parent(role, path).pop(path[-1], None)


def scheduled(job: Job) -> Job:
    if not job.schedule:
        raise InvalidJobError(("schedule", "cron"), "is missing. Say when it runs, like --schedule '30 2 * * *'.")
    return job


def join_shell_words(words: Sequence[str]) -> Sequence[str]:
    """Join a command's words into shell text, as Arena does, but only if they could not run without a shell."""
    if len(words) < 2 or not all(isinstance(word, str) for word in words):
        return words
    starts_as_shell_text = re.match(r"\w+=|cd$|export$|source$|[^/\s]\S* ", words[0])
    return [" ".join(words)] if starts_as_shell_text or {"&&", "||", "|", ">", ">>", "2>&1"} & set(words) else words


def _is_given(flag: JobFlag, value: object) -> bool:
    """Return whether a flag has a value. As in Arena, empty text and port 0 leave the default.

    An empty --notify counts, since it takes the URL of a file or of an earlier run away.
    """
    if flag.is_number:
        return value is not None and not (flag.path == ("port",) and str(value) == "0")
    return value not in (None, (), "") or (value == "" and flag.path == ("notify",))


def _unquoted(text: Any) -> Any:
    """Remove a pair of quotes around the whole text, as happens when Arena passes it through YAML."""
    if not isinstance(text, str) or len(text.split()) < 2:
        return text
    if single := re.fullmatch(r"(?s)\s*'((?:[^']|'')*)'\s*", text):
        return single[1].replace("''", "'")
    if double := re.fullmatch(r'(?s)\s*"((?:[^"\\]|\\.)*)"\s*', text):
        return re.sub(r'\\(["\\])', r"\1", double[1])
    return text


def _parent(data: dict[str, Any], path: tuple[str, ...]) -> dict[str, Any]:
    for step in path[:-1]:
        data = data.setdefault(step, {})
    return data
