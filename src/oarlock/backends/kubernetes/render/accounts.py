"""The service accounts of Oarlock's own pods. Each is made once in a namespace, and shared by its jobs."""

from typing import NamedTuple

from oarlock.backends.kubernetes.render.context import MANAGED_BY
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.objects import Object, kind_of

_RBAC = "rbac.authorization.k8s.io"
_MADE_BY_TICKS = ("Job", "ConfigMap", "Secret", "Service", "Deployment")


class Account(NamedTuple):
    name: str
    purpose: str
    """This starts the sentence that says why an admin is needed."""
    rules: list[Object]

    def objects(self) -> list[Object]:
        """The ServiceAccount comes last, so that its existence shows that all three exist."""
        metadata = {"name": self.name, "labels": MANAGED_BY}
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
    keys.DRIVER_ACCOUNT,
    "The job needs a driver",
    [
        _rule("", "pods", "create delete get list patch watch"),
        _rule("", "pods/log", "get"),
        _rule("", "configmaps", "get patch"),
        _rule("batch", "jobs", "get patch"),
    ],
)
CRON = Account(
    "oarlock-cron",
    "A cron needs a pod that starts its runs",
    [
        _rule("batch", "jobs", "create delete get list patch watch"),
        _rule("batch", "cronjobs", "get patch"),
        _rule("", "configmaps secrets services", "create get"),
        _rule("", "pods", "list"),
        _rule("apps", "deployments", "create get"),
    ],
)


def cron_account(objects: list[Object]) -> Account:
    """Return the account for a cron whose runs consist of those objects.

    Each custom kind has its own account, since an admin can grant rights only over kinds that the cluster has.
    """
    for kind in (kind_of(each) for each in objects if each["kind"] not in _MADE_BY_TICKS):
        group = kind.api_version.partition("/")[0]
        rule = _rule(group, kind.plural, "create delete get list patch watch")
        return Account(f"{CRON.name}-{kind.plural}.{group}", CRON.purpose, [*CRON.rules, rule])
    return CRON
