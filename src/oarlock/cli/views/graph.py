"""Draw a graph beside a table, with a row for each node and a vertical lane for each node that is still needed."""

from collections.abc import Mapping, Sequence

_JOINTS = {"ud": "│", "udlr": "┼", "lr": "─", "udl": "┤", "udr": "├", "ul": "╯", "ur": "╰", "ulr": "┴", "": " "}
_JOINTS |= {"l": "─", "r": "─"}
_CROSSING = "│"
_ASCII = str.maketrans("●│┼─┤├╯╰┴", "*|+-++++'")


def lanes(needs: Mapping[str, Sequence[str]], *, is_ascii: bool = False) -> list[str]:
    """Return the drawing for each node's row. A node comes after those that it needs, and a line joins it to theirs."""
    last_use = {need: name for name, own in needs.items() for need in own}
    held: list[str | None] = []
    rows = []
    for name, own in needs.items():
        before, joined = list(held), [held.index(need) for need in own]
        held = [None if last_use.get(each or "") == name else each for each in held]
        free = [at for at in (*sorted(joined), *range(len(held))) if held[at] is None]
        column = free[0] if free else len(held)
        held[column : column + 1] = [name if name in last_use else None]
        rows.append(_row([*before, None], held, column, joined))
    return [row.translate(_ASCII) if is_ascii else row for row in rows]


def _row(before: list[str | None], after: list[str | None], column: int, joined: list[int]) -> str:
    left, right = min([column, *joined]), max([column, *joined])
    cells = []
    for at in range(len(after)):
        sides = "u" * bool(before[at]) + "d" * bool(after[at]) + "l" * (left < at <= right) + "r" * (left <= at < right)
        is_crossed = sides == "udlr" and at not in joined
        cells += [
            "●" if at == column else _CROSSING if is_crossed else _JOINTS[sides],
            "─" if left <= at < right else " ",
        ]
    return "".join(cells).rstrip()
