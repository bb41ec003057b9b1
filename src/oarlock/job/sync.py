"""Build the commands that fetch a job's code into `code/` under its working folder, where Arena puts it."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from oarlock.job.model import Job
from oarlock.job.template import expand

LOGIN = ("GIT_SYNC_USERNAME", "GIT_SYNC_PASSWORD")

# Credentials go through the environment, so that they are in no process list, error or .git/config.
_HELPER = '!f() { printf \'username=%s\\npassword=%s\\n\' "$GIT_SYNC_USERNAME" "$GIT_SYNC_PASSWORD"; }; f'


class Fetch(NamedTuple):
    commands: list[list[str]]
    """These run one after another, in the working folder."""
    target: str
    env: dict[str, str]
    """This holds the job's variables, and any credentials that were in the source's URL."""


def fetch_variables(job: Job) -> dict[str, str]:
    """Return the job's variables with any `$(NAME)` expanded."""
    if job.conventions == "arena":
        return job.env
    variables: dict[str, str] = {}
    for name, value in job.env.items():
        variables[name] = expand(value, variables)
    return variables


def plan_fetch(job: Job) -> Fetch:
    sync = job.sync
    assert sync
    env = fetch_variables(job)
    if sync.mode == "rsync":
        return Fetch([["rsync", "--recursive", "--links", "--perms", "--", sync.source, "code/"]], "code", env)

    name = re.split("[/:]", sync.source.rstrip("/").removesuffix("/.git"))[-1].removesuffix(".git")
    target = f"code/{sync.folder or (name if name.strip('.') else 'repository')}"
    source, env = sync.source, {**env, "GIT_TERMINAL_PROMPT": "0"}
    if login := re.fullmatch(r"(https?://)([^/:]*):?([^/]*)@(.*)", source):
        source = login[1] + login[4]
        env = {**dict(zip(LOGIN, map(unquote, login.group(2, 3)), strict=True)), **env}
    git = ["git"]
    if LOGIN[1] in env or LOGIN[1] in (*job.secret_env, *job.pass_env) or job.env_from_secrets:
        git += ["-c", "credential.helper=", "-c", f"credential.helper={_HELPER}"]
    branch = sync.branch or env.get("GIT_SYNC_BRANCH")
    revision = sync.revision or env.get("GIT_SYNC_REV")
    options = [*([f"--branch={branch}"] if branch else []), *([] if revision else ["--depth=1"])]
    commands = [[*git, "clone", "--quiet", *options, "--", source, target]]
    if revision:
        commands.append(["git", "-C", target, "switch", "--quiet", "--detach", "--", revision])
    commands.append([*git, "-C", target, "submodule", "--quiet", "update", "--init", "--recursive"])
    return Fetch(commands, target, env)
