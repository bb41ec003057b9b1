"""Show PersistentVolumeClaims as text, and as the data of `-o json`."""

import time
from collections.abc import Sequence
from typing import Any

from oarlock.cli.views.tables import namespaced_table
from oarlock.cli.views.times import timestamp_seconds
from oarlock.core.text import format_duration
from oarlock.job.usage import Claim


def claim_data(claim: Claim) -> dict[str, Any]:
    shared = {key: getattr(claim, key) for key in ("name", "namespace", "description", "owner", "status", "capacity")}
    return shared | {"accessModes": list(claim.access_modes), "creationTimestamp": timestamp_seconds(claim.created_at)}


def claims_table(claims: Sequence[Claim], namespaces: bool) -> str:
    def row(claim: Claim) -> Sequence[object]:
        age, modes = format_duration(time.time() - claim.created_at), ",".join(claim.access_modes)
        return claim.name, modes, claim.description, claim.owner, age, claim.status, claim.capacity

    header = ("NAME", "ACCESSMODE", "DESCRIPTION", "OWNER", "AGE", "STATUS", "CAPACITY")
    return namespaced_table(header, [(claim.namespace, row(claim)) for claim in claims], namespaces)
