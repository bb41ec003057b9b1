"""The registry's documents in a cluster: one ConfigMap for each model, and one for each version."""

import hashlib
import re

from oarlock.core.errors import BackendError
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api, ApiError
from oarlock.runtime.kubernetes.objects import CONFIG_MAPS, Object, labels_of
from oarlock.runtime.models.registry import Edit

_KEY = "record.json"
_TRIES = 200


class ConfigMapDocuments:
    def __init__(self, api: Api) -> None:
        self._api = api

    def read(self, name: str | None) -> list[tuple[int, str]]:
        found = self._api.list(CONFIG_MAPS, keys.MODEL if name is None else f"{keys.MODEL}={_label(name)}")
        return [(int(labels_of(each)[keys.MODEL_VERSION]), each["data"][_KEY]) for each in found]

    def change(self, name: str, number: int, edit: Edit) -> None:
        """Each write is conditional, and is made again if another came between."""
        own = f"{_label(name)}.v{number}.model" if number else f"{_label(name)}.model"
        labels = {**keys.MANAGED_BY, keys.MODEL: _label(name), keys.MODEL_VERSION: str(number)}
        for _ in range(_TRIES):
            old = self._api.get(CONFIG_MAPS, own)
            text = edit(old["data"][_KEY] if old else None)
            try:
                return self._write(old, {"name": own, "labels": labels}, text)
            except ApiError as error:
                if error.code != 409:
                    raise
        raise BackendError(f"Too many others are changing the model {name}. Try again.")

    def _write(self, old: Object | None, metadata: Object, text: str | None) -> None:
        if text is None:
            if old:
                self._api.delete(old)
        elif not old:  # `Api.create` would take another client's ConfigMap for this one.
            new = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {_KEY: text}}
            self._api.call("POST", self._api.path(CONFIG_MAPS), body=new)
        elif text != old["data"][_KEY]:
            version = {"resourceVersion": old["metadata"]["resourceVersion"]}
            self._api.patch(old, {"metadata": version, "data": {_KEY: text}})


def _label(name: str) -> str:
    """Return a form of the name that an object can have. Names that differ only in case stay apart."""
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower())[:54].strip("-")
    return name if plain == name else f"{plain}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}".lstrip("-")
