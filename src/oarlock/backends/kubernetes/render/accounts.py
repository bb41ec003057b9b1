"""The service accounts of Oarlock's own pods. Each is made once in a namespace, and shared by its jobs."""

from typing import NamedTuple

from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.objects import CONFIG_MAPS, DEPLOYMENTS, JOBS, SECRETS, SERVICES, Object, kind_of

_RBAC = "rbac.authorization.k8s.io"
_BUILT_IN = (JOBS, CONFIG_MAPS, SECRETS, SERVICES, DEPLOYMENTS)


class Account(NamedTuple):
    name: str
    purpose: str
    """This starts the sentence that says why an admin is needed."""
    rules: list[Object]

    def objects(self) -> list[Object]:
        """The ServiceAccount comes last, so that its existence shows that all three exist."""
        metadata = {"name": self.name, "labels": keys.MANAGED_BY}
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
WORKFLOW = Account(
    "oarlock-workflow",
    "A sweep or pipeline needs a pod that starts its jobs",
    [
        _rule("batch", "jobs", "create delete get list patch watch"),
        _rule("batch", "cronjobs", "get patch"),  # The ticks of a cron that runs a pipeline have this account too.
        _rule("", "configmaps", "create delete get list patch watch"),
        _rule("", "secrets services", "create get"),
        _rule("", "pods", "get list watch"),
        _rule("", "pods/log", "get"),
        _rule("apps", "deployments", "create delete get"),
    ],
)
MODELS = Account(
    keys.MODELS_ACCOUNT,
    "A register step needs a pod that writes the model's record",
    [_rule("", "configmaps", "create get patch")],
)


def cron_account(objects: list[Object]) -> Account:
    return _able_to_create(CRON, objects)


def workflow_account(objects: list[Object]) -> Account:
    return _able_to_create(WORKFLOW, objects)


def _able_to_create(account: Account, objects: list[Object]) -> Account:
    """Return the account for a group whose children consist of those objects.

    Each set of custom kinds has its own account, since an admin can grant rights only over kinds that the cluster has.
    """
    for kind in sorted({kind_of(each) for each in objects if kind_of(each) not in _BUILT_IN}):
        group = kind.api_version.partition("/")[0]
        rule = _rule(group, kind.plural, "create delete get list patch watch")
        account = Account(f"{account.name}-{kind.plural}.{group}", account.purpose, [*account.rules, rule])
    return account
