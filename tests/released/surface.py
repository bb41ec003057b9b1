"""What programs can use of Oarlock: each public thing, with its parameters, members, flags or keys."""

import inspect
from enum import Enum

import click

import oarlock
from oarlock.builders.flags import job_flags
from oarlock.cli.main import oarlock as command_line
from oarlock.config import SETTINGS
from oarlock.job.types import Model
from oarlock.server import api, submarine


def parameters(function):
    """With the place of each that may be given by place."""
    each = enumerate(inspect.signature(function).parameters.values())
    return [one.name if one.kind is one.KEYWORD_ONLY else f"{at}:{one.name}" for at, one in each]


def members(name, holder):
    if issubclass(holder, Enum):
        yield name, [f"{each.name}={each.value}" for each in holder]
    elif issubclass(holder, Exception):
        yield name, [each.__name__ for each in holder.__mro__[1:-2]]
    elif issubclass(holder, Model):
        yield name, holder.__struct_fields__
    else:
        own = [each for each in reversed(holder.__mro__) if each.__module__.startswith("oarlock")]
        found = {key: value for each in own for key, value in vars(each).items()}
        yield name, [key for key in found if key[0] != "_"]
        for key, value in () if name.endswith("Builder") else found.items():
            if inspect.isfunction(value) and (key[0] != "_" or (name, key) == ("Client", "__init__")):
                yield f"{name}.{key}", parameters(value)


def commands(line, command):
    """The flags that describe a job stand once, apart."""
    ctx, shared = click.Context(command), {flag.key for flag in job_flags()}
    options = [each for each in command.params if isinstance(each, click.Option)]
    describes_a_job = any("--stored-template" in each.opts for each in options)
    yield line, [name for each in options if not (describes_a_job and each.name in shared) for name in each.opts]
    for name in command.list_commands(ctx) if isinstance(command, click.Group) else ():
        yield from commands(f"{line} {name}", command.get_command(ctx, name))


def surface():
    found = {}
    for name in oarlock.__all__:
        each = getattr(oarlock, name)
        found |= members(name, each) if isinstance(each, type) else {name: parameters(each)}
    found |= commands("oarlock", command_line)
    found["a job's flags"] = [name for flag in job_flags() for name in flag.flag.names.split()]
    found["settings"] = list(SETTINGS)
    found["routes"] = [f"{each.method}:{each.path}" for each in (*api.route, *submarine.route)]
    for name, schema in api.route.openapi()["components"]["schemas"].items():
        found[f"{name} in a route"] = list(schema.get("properties", ()))
    return {name: sorted(set(words)) for name, words in found.items()}
