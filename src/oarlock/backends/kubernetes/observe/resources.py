"""Add up the resources that pods ask for."""

from collections import Counter
from collections.abc import Mapping

from oarlock.core.values import parse_quantity
from oarlock.runtime.kubernetes.objects import Object

UNFINISHED_PODS = "status.phase!=Succeeded,status.phase!=Failed"
"""This field selector finds the pods that hold resources."""


def thousandths(quantities: Mapping[str, str]) -> Counter[str]:
    return Counter({name: round(_quantity(text) * 1000) for name, text in quantities.items()})


def requests(pod: Object) -> Counter[str]:
    """Return the pod's requests as the scheduler counts them: the most that it needs at any one time."""
    spec, sidecars, steps = pod["spec"], Counter[str](), Counter[str]()

    def asked(holder: Object) -> Counter[str]:
        return thousandths(holder.get("resources", {}).get("requests", {}))

    for container in spec.get("initContainers", ()):
        steps |= sidecars + asked(container)
        sidecars += asked(container) if container.get("restartPolicy") == "Always" else Counter()
    needed = Counter({**(sum(map(asked, spec["containers"]), sidecars) | steps), **asked(spec)})
    return needed + thousandths(spec.get("overhead", {}))


def _quantity(text: str) -> float:
    """The server also writes units that are too small for a job to ask in."""
    small = {"n": 1e-9, "u": 1e-6}.get(text[-1:])
    return float(text[:-1]) * small if small else parse_quantity(text)
