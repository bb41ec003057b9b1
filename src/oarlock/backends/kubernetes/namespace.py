"""The namespace that the parts of the backend work in."""

from functools import cached_property

import msgspec

from oarlock.backends.kubernetes.connection.access import open_api
from oarlock.backends.kubernetes.observe.inventory import Inventory
from oarlock.backends.kubernetes.render.context import Helper
from oarlock.backends.protocols import Cluster
from oarlock.config import Config
from oarlock.core.errors import InvalidInputError
from oarlock.core.text import Notify
from oarlock.core.values import parse_namespace
from oarlock.runtime.kubernetes.api import Api


class Namespace:
    """The kubeconfig is read on first use, so a dry run needs none."""

    def __init__(self, config: Config, cluster: Cluster, kind: str | None, notify: Notify) -> None:
        self._config, self._cluster, self._kind, self.notify = config, cluster, kind, notify
        self.chosen = cluster.namespace
        """Its name, if the user chose one over the kubeconfig's."""
        try:
            parse_namespace(cluster.namespace or "default")
        except InvalidInputError as error:
            raise InvalidInputError(f"namespace: {error} Check -n.") from None

    @cached_property
    def api(self) -> Api:
        api = open_api(self._cluster)
        api.on_warning, api.decode = self.notify, msgspec.json.decode
        return api

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory(self.api, self._kind)

    @property
    def helper(self) -> Helper:
        """The helpers as the settings describe them. `survey` fits them to the cluster."""
        get = self._config.get
        return Helper(str(get("helper_image")), get("helper_cpu"), get("helper_memory"))
