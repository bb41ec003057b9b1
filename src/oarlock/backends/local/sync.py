"""The commands that fetch a job's code into `code/` under its working folder, where Arena puts it."""

import re
from pathlib import Path
from urllib.parse import unquote

from oarlock.backends.local.launch import Launch
from oarlock.job.model import Job

# Credentials go through the environment, so that they are in no process list, error or .git/config.
_HELPER = '!f() { printf \'username=%s\\npassword=%s\\n\' "$GIT_SYNC_USERNAME" "$GIT_SYNC_PASSWORD"; }; f'


def sync_target(job: Job, cwd: Path) -> Path:
    assert job.sync
    if job.sync.mode == "rsync":
        return cwd / "code"
    name = re.split("[/:]", job.sync.source.rstrip("/").removesuffix("/.git"))[-1].removesuffix(".git")
    return cwd / "code" / (name if name.strip(".") else "repository")


def sync_steps(job: Job, cwd: Path) -> list[Launch]:
    if not (sync := job.sync):
        return []
    target = str(sync_target(job, cwd))
    if sync.mode == "rsync":
        return [Launch("sync", ["rsync", "--archive", "--", sync.source, f"{target}/"], cwd, job.env)]

    source, env = sync.source, {**job.env, "GIT_TERMINAL_PROMPT": "0"}
    if login := re.fullmatch(r"(https?://)([^/:]*):?([^/]*)@(.*)", source):
        source = login[1] + login[4]
        env = {"GIT_SYNC_USERNAME": unquote(login[2]), "GIT_SYNC_PASSWORD": unquote(login[3]), **env}
    git = ["git"]
    if "GIT_SYNC_PASSWORD" in env or (login and not login[3]):
        git += ["-c", "credential.helper=", "-c", f"credential.helper={_HELPER}"]
    branch = sync.branch or env.get("GIT_SYNC_BRANCH")
    revision = sync.revision or env.get("GIT_SYNC_REV")
    clone = [*git, "clone", "--quiet", *([f"--branch={branch}"] if branch else [])]
    steps = [[*clone, *([] if revision else ["--depth=1"]), "--", source, target]]
    if revision:
        steps.append(["git", "-C", target, "switch", "--quiet", "--detach", "--", revision])
    steps.append([*git, "-C", target, "submodule", "--quiet", "update", "--init", "--recursive"])
    return [Launch("sync", argv, cwd, env) for argv in steps]
