"""The accounts that Oarlock's own pods act as. Each is made once in a namespace, and shared by its jobs."""

from typing import NamedTuple

from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import Object, kind_of

_RBAC = "rbac.authorization.k8s.io"
_MADE_BY_TICKS = ("Job", "ConfigMap", "Secret", "Service", "Deployment")


class Account(NamedTuple):
    name: str
    rules: list[Object]

    def objects(self) -> list[Object]:
        """The account comes last: it shows that all are there."""
        metadata = {"name": self.name, "labels": {"app.kubernetes.io/managed-by": "oarlock"}}
        binding = {
            "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": self.name},
            "subjects": [{"kind": "ServiceAccount", "name": self.name}],
        }
        return [
            {"apiVersion": f"{_RBAC}/v1", "kind": "Role", "metadata": metadata, "rules": self.rules},
            {"apiVersion": f"{_RBAC}/v1", "kind": "RoleBinding", "metadata": metadata, **binding},
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata},
        ]

    def notice(self) -> str:
        return f"It also needs the Role, RoleBinding and ServiceAccount {self.name}, which are created once."


def _rule(group: str, resources: str, verbs: str) -> Object:
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}


DRIVER = Account(
    record.DRIVER_ACCOUNT,
    [
        _rule("", "pods", "create delete get list patch watch"),
        _rule("", "pods/log", "get"),
        _rule("", "configmaps", "get patch"),
        _rule("batch", "jobs", "get patch"),
    ],
)
CRON = Account(
    "oarlock-cron",
    [
        _rule("batch", "jobs", "create delete get list patch watch"),
        _rule("batch", "cronjobs", "get patch"),
        _rule("", "configmaps secrets services", "create get"),
        _rule("", "pods", "list"),
        _rule("apps", "deployments", "create get"),
    ],
)


def cron_account(objects: list[Object]) -> Account:
    """For runs that are made of those. An admin can grant rights only over the custom kinds that the cluster has."""
    for kind in (kind_of(each) for each in objects if each["kind"] not in _MADE_BY_TICKS):
        group = kind.api_version.partition("/")[0]
        rule = _rule(group, kind.plural, "create delete get list patch watch")
        return Account(f"{CRON.name}-{kind.plural}.{group}", [*CRON.rules, rule])
    return CRON
