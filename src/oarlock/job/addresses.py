"""Find the addresses that a JobSet's or a Volcano job's text gives its replicas, such as `train-worker-0.train`."""

import re
from collections.abc import Callable, Iterable, Iterator

from oarlock.core.text import join_words, quote
from oarlock.job.plan import Plan

_VARIABLE = r"\$\(\w+\)|\$\{\w+\}|\$\w+"


def _pattern(name: str, domain: str, roles: Iterable[str]) -> re.Pattern[str]:
    stems = "|".join({re.escape(each) for role in roles for each in (role, re.sub(r"-[0-9]+$", "", role))})
    return re.compile(
        rf"(?<![\w$-])(?P<job>{re.escape(name)}|{_VARIABLE})"
        rf"(?P<replica>-(?:(?P<role>{stems})|{_VARIABLE})(?:-(?:[0-9]+|{_VARIABLE})){{1,2}})"
        rf"\.(?P<domain>{re.escape(domain)}|{_VARIABLE})(?P<zone>(?:\.(?:[a-z][\w-]*|{_VARIABLE}))*)(?![\w-])"
    )


def replace_addresses(
    text: str, name: str, domain: str, roles: Iterable[str], new: Callable[[re.Match[str]], str]
) -> str:
    """Replace each address. Any part of one may be a variable. A match has the groups `job`, `replica` and `domain`."""

    def if_address(found: re.Match[str]) -> str:
        """Text of nothing but variables, such as `$A-$B-$C.$EXTENSION`, is an address only if two are the same."""
        is_address = found["role"] or found["job"] in (name, found["domain"]) or found["domain"] == domain
        return new(found) if is_address else found[0]

    return _pattern(name, domain, roles).sub(if_address, text)


def stray_addresses(plan: Plan, namespace: str | None) -> Iterator[str]:
    """Yield a notice for each address that is written out in full, and that a cluster would not resolve."""
    text = "\n".join(map(plan.text_of, plan.roles))
    found = _pattern(plan.name, str(plan.domain), plan.replica_counts).finditer(text)
    hosts = [f"{plan.host_stem(role)}-{index}" for role, index in plan.replicas()]
    known = set(hosts)
    for address, each in {each[0]: each for each in found if "$" not in each[0]}.items():
        if each["job"] + each["replica"] not in known:
            yield f"No replica has the address {quote(address)}. Their host names are {join_words(hosts, most=6)}."
        elif namespace and each["zone"] and each["zone"].split(".")[1] != namespace:
            yield f"The address {quote(address)} is not in {namespace}, where the job runs. Leave out {each['zone']}."


def computed_address(text: str, domain: str) -> str | None:
    """Return the first word that ends in the domain, and whose host name a shell works out."""
    found = re.search(
        rf"[\w-]{{0,63}}\$(?:\w+|\{{[^{{}}]{{1,80}}\}}|\([^$]{{1,80}}\))\.{re.escape(domain)}(?![\w(-])", text
    )
    return found[0] if found else None
