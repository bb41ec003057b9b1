"""This package says what each kind of service runs, in one file for each, as pure functions of the service."""

from oarlock.core.errors import InvalidJobError
from oarlock.core.text import quote, spelling_hint
from oarlock.frameworks.servers.base import ServerKind
from oarlock.frameworks.servers.custom import Custom
from oarlock.frameworks.servers.distributed import Distributed
from oarlock.frameworks.servers.kfserving import KFServing
from oarlock.frameworks.servers.kserve import KServe
from oarlock.frameworks.servers.model import ModelServing
from oarlock.frameworks.servers.notebook import JupyterLab
from oarlock.frameworks.servers.seldon import Seldon
from oarlock.frameworks.servers.tensorflow import TensorFlowServing
from oarlock.frameworks.servers.triton import Triton

KINDS: tuple[ServerKind, ...] = (
    ModelServing(),
    Custom(),
    TensorFlowServing(),
    Triton(),
    Distributed(),
    KServe(),
    Seldon(),
    KFServing(),
    JupyterLab(),
)
_BY_NAME = {name: each for each in KINDS for name in (each.name, each.serving_type, *each.aliases)}


def find_kind(name: str) -> ServerKind | None:
    return _BY_NAME.get(name.lower())


def kind_for(name: str) -> ServerKind:
    if kind := find_kind(name):
        return kind
    hint = spelling_hint(name, [each.name for each in KINDS])
    raise InvalidJobError(("kind",), f"{quote(name)} is not a kind of service. {hint}")
