"""The parts of docs/ that follow from the code. `make docs` runs this to rewrite them."""

import inspect
import json
import re

import click
from msgspec import inspect as types

import oarlock
from oarlock.builders import kinds
from oarlock.builders.base import RENAMED, flags_of, method_name, takes_mapping
from oarlock.builders.flags import job_flags, sweep_flags
from oarlock.cli.main import oarlock as command_line
from oarlock.config import SETTINGS
from oarlock.core.error_patterns import HINTS
from oarlock.core.failures.table import AREAS, look_up
from oarlock.formats.jobfile import job_schema
from oarlock.formats.kubeflow.resources import RESOURCES
from oarlock.frameworks import FRAMEWORKS
from oarlock.job.fields import FieldType, fields
from oarlock.job.reading import job_type
from oarlock.server.app import OWN_ROUTES
from tests.failure_logs import KIND_EXAMPLES
from tests.support import ROOT


def table(header, rows):
    lines = [header, *rows]
    head, *body = ("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in lines)
    return "\n".join([head, "|---" * len(header) + "|", *body])


def first_line(thing):
    return inspect.getdoc(thing).splitlines()[0]


def only_for(applies_to):
    kinds = [framework.kind for framework in FRAMEWORKS if applies_to(framework)]
    return "" if len(kinds) in (0, len(FRAMEWORKS)) else f" For {', '.join(kinds)}."


def commands():
    ctx = click.Context(command_line)
    each = ((name, command_line.get_command(ctx, name)) for name in command_line.list_commands(ctx))
    return table(("Command", "Does"), ((f"`{name}`", command.help.splitlines()[0]) for name, command in each))


def flags():
    shown = sorted((flag for flag in job_flags() if flag.is_count or not flag.role), key=lambda flag: flag.section)
    rows = (
        (
            f"`{flag.flag.names.replace(' ', ', ')} {flag.flag.metavar or ''}".strip() + "`",
            flag.help + only_for(flag.applies_to),
        )
        for flag in shown
    )
    by_role = [f"`{flag.name.replace('worker', 'ROLE')}`" for flag in job_flags() if flag.name.startswith("--worker-")]
    return f"{table(('Flag', 'Meaning'), rows)}\n\nFor one role: {', '.join(by_role)}."


def field_rows(struct, prefix=()):
    for path, shape, default in fields(struct, prefix):
        if prefix and "resources" in path[:-1]:
            continue
        kind = shape.types[0]
        choices = (
            f" One of {', '.join(f'`{each}`' for each in kind.values)}." if isinstance(kind, types.LiteralType) else ""
        )
        meaning = shape.declared["description"] + choices + only_for(lambda each, path=path: path[-1] in each.options)
        yield f"`{'.'.join(path)}`", f"`{default}`" if type(default) in (str, int) else "", meaning
        inner = getattr(kind, "value_type", None) or getattr(kind, "item_type", None)
        if inner and isinstance(inner := FieldType.of(inner).types[0], types.StructType):
            yield from field_rows(inner, (*path, "ROLE") if path == ("roles",) else (*path[:-1], f"{path[-1]}[]"))


def methods(holder, prefix=""):
    def call(name, method):
        parameters = list(inspect.signature(method).parameters.values())[1:]
        bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
        return f"`{prefix}{name}{bare}`"

    own = {name: each for kind in holder.__mro__ for name, each in vars(kind).items()}
    public = ((name, each) for name, each in own.items() if inspect.isfunction(each) and name[0] != "_")
    return table(("Method", "Does"), ((call(name, each), first_line(each)) for name, each in public))


def errors():
    names = (name for name in oarlock.__all__ if name.endswith("Error") and name != "OarlockError")
    return table(("Error", "Means"), ((f"`{name}`", first_line(getattr(oarlock, name))) for name in names))


def builder_stub():
    """The types of the builders' methods, which exist only at run time."""

    def method(flag):
        if flag.is_switch:
            return f"    def {method_name(flag)}(self) -> Self: ..."
        by_metavar = {"CPUS": "str | float", "DURATION": "str | float | timedelta", "N|auto|cpu|gpu": "str | int"}
        by_metavar["TIME"] = "str | datetime"
        kind = "int" if flag.is_number else by_metavar.get(flag.flag.metavar, "str")
        kind = "Mapping[str, str]" if takes_mapping(flag) else "Iterable[str]" if flag.repeats else kind
        return f"    def {method_name(flag)}(self, value: {kind} | None) -> Self: ..."

    builders = {
        name: list(dict.fromkeys(map(method, flags_of(each._kind))))
        for name, each in vars(kinds).items()
        if hasattr(each, "_kind")
    }
    builders["EvaluateJobBuilder"].append("    def gpu(self, value: int | None) -> Self: ...")
    builders["RayJobBuilder"].append("    def shutdown_after_job_finishes(self, value: bool) -> Self: ...")
    del builders["CronTFJobBuilder"]
    shared = [line for line in next(iter(builders.values())) if all(line in each for each in builders.values())]
    classes = ["\n".join(["class _Shared(JobBuilder):", *shared])]
    for name, lines in builders.items():
        own = [line for line in lines if line not in shared]
        classes.append("\n".join([f"class {name}(_Shared):{'' if own else ' ...'}", *own]))
    classes.append("class CronTFJobBuilder(TFJobBuilder): ...")
    head = "# Written by `make docs`.\nfrom collections.abc import Iterable, Mapping\n"
    head += "from datetime import datetime, timedelta\nfrom typing import Self\n\n"
    head += "from oarlock.builders.base import JobBuilder"
    return "\n\n".join([head, *classes]) + "\n"


def failure_kinds():
    def row(kind):
        example = KIND_EXAMPLES[kind.name]
        lines = example["example"].split("\n")
        line = next((line for line in lines if (match := look_up(line)) and match.kind is kind), lines[-1])
        name = f"[{kind.name}]({example['source']})" if "source" in example else kind.name
        advice = re.sub(r"[<*$]|(?<![a-zA-Z0-9])_|_(?![a-zA-Z0-9])", r"\\\g<0>", kind.advice or HINTS[kind.cause])
        return name, f"`{kind.cause}`", f"`` {line.strip()} ``", advice

    def section(area):
        return (
            f"### {area.__doc__.rstrip('.')}\n\n{table(('Kind', 'Cause', 'Example', 'Advice'), map(row, area.KINDS))}"
        )

    return "\n\n".join(map(section, AREAS))


BLOCKS = {
    "failures": failure_kinds,
    "commands": commands,
    "flags": flags,
    "fields": lambda: table(("Field", "Default", "Meaning"), field_rows(job_type())),
    "settings": lambda: table(
        ("Key", "Variable", "Meaning"),
        ((f"`{key}`", f"`{each.variable}`", each.help) for key, each in SETTINGS.items()),
    ),
    "kubeflow": lambda: table(
        ("Kind", "Container", "Port", "`restartPolicy`"),
        (
            (each.kind, f"`{each.container}`", f"`{each.port_name}`, {each.port}", f"`{each.restart_policy}`")
            for each in RESOURCES.values()
            if each.kind and each.port_name
        ),
    ),
    "builders": lambda: table(
        ("Flag", "Method"),
        ((f"`{flag}`", f"`{name}`") for flag, name in RENAMED.items() if flag not in ("--role-sequence", "--require")),
    ),
    "client": lambda: methods(oarlock.Client),
    "crons": lambda: methods(oarlock.Crons, "crons."),
    "sweeps": lambda: methods(oarlock.Sweeps, "sweeps."),
    "pipelines": lambda: methods(oarlock.Pipelines, "pipelines."),
    "sweep_flags": lambda: table(
        ("Flag", "Field of `sweep`", "Meaning"),
        ((f"`{each.name} {each.flag.metavar}`", f"`{each.path[1]}`", each.help) for each in sweep_flags()),
    ),
    "evaluations": lambda: methods(oarlock.Evaluations, "evaluations."),
    "models": lambda: methods(oarlock.Models, "models."),
    "services": lambda: methods(oarlock.Services, "services."),
    "notebooks": lambda: methods(oarlock.Notebooks, "notebooks."),
    "errors": errors,
    "routes": lambda: table(
        ("Route", "Does"), ((f"`{each.method} {each.path}`", first_line(each.function)) for each in OWN_ROUTES)
    ),
}


def generated():
    """Each file that has a generated part, with the text that it should have."""
    yield ROOT / "docs/job.schema.json", json.dumps(job_schema(), indent=4) + "\n"
    yield ROOT / "src/oarlock/builders/kinds.pyi", builder_stub()
    for page in sorted(ROOT.glob("docs/*.md")):
        block = r"(?s)(<!-- generated: (\w+) -->\n).*?(<!-- end -->)"
        yield page, re.sub(block, lambda match: f"{match[1]}{BLOCKS[match[2]]()}\n{match[3]}", page.read_text())


if __name__ == "__main__":
    for file, text in generated():
        file.write_text(text)
