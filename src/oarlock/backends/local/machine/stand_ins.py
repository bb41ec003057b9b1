"""Stand in, on this machine, for the addresses and the folders that a job expects of a cluster."""

import base64
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import msgspec

from oarlock.backends.local.machine import LOOPBACK
from oarlock.backends.local.state.folder import JobFolder
from oarlock.core.errors import InvalidJobError
from oarlock.core.text import join_words, quote
from oarlock.job.addresses import computed_address, replace_addresses
from oarlock.job.companions import mounted_config_maps
from oarlock.job.plan import Plan, RolePlan


def on_loopback(plan: Plan) -> Plan:
    """Return the plan with the loopback address wherever its text has a replica's address."""
    if not plan.domain:
        return plan
    text = msgspec.json.encode(plan).decode()
    text = replace_addresses(text, plan.name, plan.domain, plan.replica_counts, lambda _: LOOPBACK)
    return msgspec.json.decode(text, type=Plan)


def check(plan: Plan) -> Iterator[str]:
    """Refuse an address that cannot be changed, and yield notices about what is changed."""
    if plan.needs_cluster:
        field, problem = plan.needs_cluster
        raise InvalidJobError(field, f"{problem} Run the job with --on kubernetes.")
    mapped = on_loopback(plan)
    for role in mapped.roles:
        if plan.domain and (address := computed_address(mapped.text_of(role), plan.domain)):
            problem = f"works out the address {quote(address)}, which only a cluster has. Write it out in full, "
            raise InvalidJobError(plan.job.path_of(role.name, "command"), f"{problem}or use --on kubernetes.")
    if plan.named_hosts() or mapped != plan:
        yield "Locally, the replicas' host names in the command and the variables are changed to the loopback address."
    if paths := list(dict.fromkeys(path for role in plan.roles for path in moved_paths(plan, role))):
        yield f"Locally, a folder of the job's own replaces {join_words(paths)} in the command and the variables."


def moved_paths(plan: Plan, role: RolePlan) -> list[str]:
    """Return the role's shared folders, and the mounts of ConfigMaps from the job's file that its text names."""
    text = "\n".join([*role.argv, *plan.own_env(role).values()])
    mounts = (mount["mountPath"] for mount, _, _ in mounted_config_maps(role.template, plan.job.objects))
    return [*role.shared_folders, *(path for path in mounts if re.search(rf"(?<![\w./-]){re.escape(path)}", text))]


def place_of(folder: JobFolder, path: str) -> Path:
    return folder.mounts.joinpath(*(part for part in PurePosixPath(path).parts if part.strip("/.")))


def make_folders(plan: Plan, folder: JobFolder) -> None:
    for role in plan.roles:
        for path in role.shared_folders:
            place_of(folder, path).mkdir(parents=True, exist_ok=True)
        for mount, source, item in mounted_config_maps(role.template, plan.job.objects):
            contents = {key: text.encode() for key, text in (item.get("data") or {}).items()}
            contents |= {key: base64.b64decode(text) for key, text in (item.get("binaryData") or {}).items()}
            paths = {each.get("path"): each.get("key") for each in source.get("items", ())}
            for path, key in (paths or {key: key for key in contents}).items():
                if key in contents and mount.get("subPath", path) == path:
                    file = place_of(
                        folder, mount["mountPath"] if "subPath" in mount else f"{mount['mountPath']}/{path}"
                    )
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(contents[key])
                    file.chmod(0o700)
