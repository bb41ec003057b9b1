"""A pipeline's register step in a cluster: `python -m oarlock.runtime.models.register ORDER...`.

Its pod has the claim, and may write ConfigMaps. The next client that reads the model adds the rest of its lineage.
"""

import json
import os
import posixpath
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from oarlock.core import records
from oarlock.core.errors import OarlockError
from oarlock.core.models import Lineage, ModelFiles, ModelVersion
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.in_cluster import InCluster
from oarlock.runtime.models import files
from oarlock.runtime.models.config_maps import ConfigMapDocuments
from oarlock.runtime.models.registry import DocumentRegistry


@dataclass(frozen=True)
class Order:
    """What a register step is to do, on either backend."""

    name: str
    job: str
    output: str
    """That job's output folder, in which `path` starts."""
    path: str
    alias: str | None = None
    image: str | None = None
    claim: str | None = None
    user: int | None = None

    def arguments(self) -> list[str]:
        """The job and its folder are known only later. They stand apart, so that no quoting is in their way."""
        return [records.encode(replace(self, job="-", output="-")), self.job, self.output]

    @classmethod
    def parse(cls, text: str, job: str, output: str) -> "Order":
        return replace(records.decode(cls, json.loads(text)), job=job, output=output)


def register(order: Order, registry: DocumentRegistry, root: Path) -> ModelVersion:
    source, id = Path(posixpath.normpath(posixpath.join(order.output, order.path))), os.urandom(8).hex()
    stream = files.as_stream(files.pack(files.list_files(source), lambda done, total: None))
    stored = ModelFiles.of(id, files.entry_of(source), files.store(stream, root / id))
    new = ModelVersion(
        order.name,
        tags={"createdBy": "oarlock"},
        source=f"{order.job}:{order.path}",
        files=replace(stored, claim=order.claim, user=order.user),
        lineage=Lineage(order.job, str(source), image=order.image),
    )
    version = registry.add(new, once_for=str(source))
    if version.files != new.files:  # An earlier try of this step had got this far.
        files.remove(root / id)
    if alias := order.alias:
        registry.change_model(order.name, lambda model: replace(model, aliases=model.aliases | {alias: version.number}))
    return version


def announcement(order: Order, version: ModelVersion) -> str:
    return f"Registered {version.reference}" + (f" as {order.name}@{order.alias}." if order.alias else ".")


def main(order: Order) -> None:
    access = InCluster()
    registry = DocumentRegistry(ConfigMapDocuments(Api(access, access.namespace)))
    print(announcement(order, register(order, registry, Path(keys.SHARED_CLAIM, keys.STORAGE_ROOT, files.FOLDER))))


if __name__ == "__main__":
    try:
        main(Order.parse(*sys.argv[1:]))
    except (OarlockError, OSError, files.SourceError) as error:
        sys.exit(f"Error: the model was not registered: {error}")
