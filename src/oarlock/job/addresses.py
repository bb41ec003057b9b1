"""Find the addresses that a JobSet's or a Volcano job's text gives its replicas, such as `train-worker-0.train`."""

import re
from collections.abc import Callable, Iterable

_VARIABLE = r"\$\(\w+\)|\$\{\w+\}|\$\w+"


def replace_addresses(
    text: str, name: str, domain: str, roles: Iterable[str], new: Callable[[re.Match[str]], str]
) -> str:
    """Replace each address. Any part of one may be a variable. A match has the groups `job`, `replica` and `domain`."""
    stems = "|".join({re.escape(each) for role in roles for each in (role, re.sub(r"-[0-9]+$", "", role))})
    pattern = (
        rf"(?<![\w$-])(?P<job>{re.escape(name)}|{_VARIABLE})"
        rf"(?P<replica>-(?:(?P<role>{stems})|{_VARIABLE})(?:-(?:[0-9]+|{_VARIABLE})){{1,2}})"
        rf"\.(?P<domain>{re.escape(domain)}|{_VARIABLE})(?P<zone>(?:\.(?:[a-z][\w-]*|{_VARIABLE}))*)(?![\w-])"
    )

    def if_address(found: re.Match[str]) -> str:
        """Text of nothing but variables, such as `$A-$B-$C.$EXTENSION`, is an address only if two are the same."""
        is_address = found["role"] or found["job"] in (name, found["domain"]) or found["domain"] == domain
        return new(found) if is_address else found[0]

    return re.sub(pattern, if_address, text)


def computed_address(text: str, domain: str) -> str | None:
    """Return the first word that ends in the domain, and whose host name a shell works out."""
    found = re.search(
        rf"[\w-]{{0,63}}\$(?:\w+|\{{[^{{}}]{{1,80}}\}}|\([^$]{{1,80}}\))\.{re.escape(domain)}(?![\w(-])", text
    )
    return found[0] if found else None
