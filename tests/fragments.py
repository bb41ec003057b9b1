"""Tests state a few fields of a Kubernetes object as a fragment, and leave the rest open."""

from fnmatch import fnmatchcase


def matches(data, fragment):
    """Say whether the data has the fragment's keys and list items, at any position. In text, `*` is a wildcard."""
    if isinstance(fragment, dict):
        return isinstance(data, dict) and all(key in data and matches(data[key], fragment[key]) for key in fragment)
    if isinstance(fragment, list):
        return isinstance(data, list) and all(any(matches(item, part) for item in data) for part in fragment)
    if isinstance(fragment, str):
        return isinstance(data, str) and fnmatchcase(data, fragment)
    return data == fragment


def contains(data, fragment):
    """Say whether the data, or anything nested in it, matches the fragment."""
    parts = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    return matches(data, fragment) or any(contains(part, fragment) for part in parts)
