"""Lay out rows of text in columns."""

from collections.abc import Iterable, Mapping, Sequence

from oarlock.core.text import printable


def table(rows: Iterable[Sequence[object]], indent: str = "") -> str:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    layout = indent + "  ".join(f"{{:{max(*map(len, column), 1)}}}" for column in zip(*cells, strict=True))
    return "\n".join(layout.format(*row).rstrip() for row in cells)


def key_value_table(values: Mapping[str, object]) -> str:
    return table((f"{name}:", value) for name, value in values.items() if value)


def namespaced_table(
    header: Sequence[str], rows: Iterable[tuple[str | None, Sequence[object]]], namespaces: bool
) -> str:
    """Lay out `(namespace, row)` pairs as a table. The NAMESPACE column is shown only if `namespaces` is set."""
    every = [("NAMESPACE", header), *((namespace or "N/A", row) for namespace, row in rows)]
    return table([namespace, *row] if namespaces else row for namespace, row in every)
