"""Those of Oarlock's own programs that run in the helper image, from files in a ConfigMap."""

from pathlib import Path
from typing import NamedTuple

import oarlock
from oarlock.backends.kubernetes.common.api import Object

SOURCE = Path(oarlock.__file__).parent


class Program(NamedTuple):
    module: str
    imports: str
    """All that it imports of Oarlock's, at any depth."""

    @property
    def command(self) -> list[str]:
        """For the folder that its files are in. Without site-packages, where an image could have another Oarlock."""
        return ["python3", "-S", "-m", f"oarlock.{self.module.replace('/', '.')}"]

    @property
    def files(self) -> dict[str, str]:
        """By their keys in the ConfigMap."""
        return {f"{name.replace('/', '.')}.py": f"{name}.py" for name in (self.module, *self.imports.split())}

    def code(self) -> dict[str, str]:
        return {key: (SOURCE / file).read_text("utf-8") for key, file in self.files.items()}

    def source(self, config_map: str) -> Object:
        """Of a volume."""
        items = [{"key": key, "path": f"oarlock/{file}"} for key, file in self.files.items()]
        return {"configMap": {"name": config_map, "items": items}}


def _common(names: str) -> str:
    return " ".join(f"backends/kubernetes/common/{name}" for name in f"api in_cluster record runs {names}".split())


DRIVER = Program("backends/kubernetes/driver", f"core/errors core/text rules/verdict {_common('ending')}")
JUDGE = Program("backends/judge", "core/errors core/text core/measures core/results")
TICK = Program(
    "backends/kubernetes/tick",
    "core/errors core/text job/schema core/cron_schedule core/values core/cron "
    "formats/operated formats/kubeflow/__init__ "
    f"formats/spark/__init__ {_common('firing roots')}",
)
