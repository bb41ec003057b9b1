"""Read and add to a job's ConfigMap, which keeps what would otherwise go with its pods."""

from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import CONFIG_MAPS
from oarlock.runtime.kubernetes.records import Layout


def load(api: Api, layout: Layout, field: str = "data") -> dict[str, str]:
    """A job that another tool made has nothing saved."""
    return dict((api.get(CONFIG_MAPS, layout.id) or {}).get(field, {})) if layout.id else {}


def save(api: Api, layout: Layout, key: str, text: str) -> None:
    api.call("PATCH", api.path(CONFIG_MAPS, layout.id), body={"data": {key: text}})
