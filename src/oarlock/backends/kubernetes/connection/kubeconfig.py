"""Find the cluster, user and namespace that the kubeconfig files name, as kubectl does."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from oarlock.backends.protocols import Cluster
from oarlock.core.errors import InvalidInputError
from oarlock.core.text import decode_text, quote, spelling_hint

_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Context(NamedTuple):
    name: str
    cluster: dict[str, Any]
    user: dict[str, Any]
    namespace: str | None
    user_name: str
    user_file: Path | None
    """This is the file that defines the user, where refreshed tokens are kept."""


def load_context(wanted: Cluster) -> Context | None:
    """Return the context, or None if there is no kubeconfig. Among several files, the first to define a name wins."""
    if wanted.kubeconfig:
        files = [Path(wanted.kubeconfig).expanduser()]
    else:
        listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
        files = [file for each in listed.split(os.pathsep) if each and (file := Path(each).expanduser()).exists()]
    if not files:
        return None
    name, entries = wanted.context, dict[str, dict[str, dict[str, Any]]](context={}, cluster={}, user={})
    user_files: dict[str, Path] = {}
    for file in files:
        content = _read(file)
        name = name or content.get("current-context")
        for section, known in entries.items():
            known.update(_entries(content, section, file) | known)
        user_files = dict.fromkeys(entries["user"], file.absolute()) | user_files

    def entry(section: str, key: object) -> dict[str, Any]:
        if not key or str(key) not in entries[section]:
            where = ", ".join(map(str, files))
            fix = spelling_hint(str(key or ""), entries[section]) if entries[section] else "It has none."
            problem = f"has no {section} named {quote(key)}" if key else f"selects no {section}"
            raise InvalidInputError(f"The kubeconfig ({where}) {problem}. {fix}")
        return entries[section][str(key)]

    context = entry("context", name)
    user_name = str(context.get("user") or "")
    user = entry("user", user_name) if user_name else {}
    cluster = entry("cluster", context.get("cluster"))
    return Context(str(name), cluster, user, context.get("namespace") or None, user_name, user_files.get(user_name))


def read_user(file: Path, name: str) -> dict[str, Any]:
    """Return the user as the file defines it now, or an empty one if it does not."""
    return _entries(_read(file), "user", file).get(name, {})


def _read(file: Path) -> dict[str, Any]:
    try:
        raw = file.read_bytes()
        documents = yaml.load_all(decode_text(raw), Loader=LOADER)
        content: object = next((each for each in documents if each is not None), {})
    except OSError as error:
        raise InvalidInputError(f"{file}: cannot be read: {error.strerror}. Check the kubeconfig's path.") from None
    except (ValueError, RecursionError, yaml.YAMLError) as error:  # Its message could quote a secret.
        line = f":{mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise InvalidInputError(f"{file}{line}: is not valid YAML in UTF-8. Mend the kubeconfig.") from None
    if not isinstance(content, dict):
        raise InvalidInputError(f"{file}: is not a kubeconfig. Check the path.")
    return content


def _entries(content: dict[str, Any], section: str, file: Path) -> dict[str, dict[str, Any]]:
    """Relative paths start at the folder of the file that holds them."""
    try:
        entries = {str(each["name"]): dict(each.get(section) or {}) for each in content.get(f"{section}s") or ()}
        for entry in entries.values():
            entry |= {key: str(file.parent / entry[key]) for key in _PATHS if entry.get(key)}
            if (plugin := entry.get("exec")) and "/" in plugin["command"]:
                plugin["command"] = str(file.parent.absolute() / plugin["command"])
    except (TypeError, LookupError, ValueError, AttributeError):
        raise InvalidInputError(f"{file}: its {section}s are not as a kubeconfig has them. Mend it.") from None
    return entries
