"""Numbers, verdicts and tables as Markdown."""

import math
import operator
from collections.abc import Iterable, Sequence

RELATIONS = {"at least": operator.ge, "at most": operator.le, "over": operator.gt, "under": operator.lt}
VERDICT = ("Target", "Result")


def number(value: float) -> str:
    """To three significant digits, or whole if it is larger."""
    decimals = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{min(max(decimals, 0), 3)}f}"


def with_unit(value: float, units: Sequence[str]) -> str:
    """Each unit is a thousand times the one before."""
    while len(units) > 1 and value >= 999.5:
        value, units = value / 1000, units[1:]
    return f"{number(value)}{units[0]}"


def rate(per_second: float) -> str:
    return with_unit(per_second, ("/s", "k/s", "M/s"))


def duration(nanoseconds: float) -> str:
    return with_unit(nanoseconds, (" ns", " µs", " ms", " s"))


def verdict(value: float, relation: str, target: float | None, unit: str = "") -> list[str]:
    if target is None:
        return ["", ""]
    return [f"{relation} {target:.3g}{unit}", "met" if RELATIONS[relation](value, target) else "**missed**"]


def ratio(ours: float, theirs: float, target: float | None, relation: str = "at least") -> list[str]:
    """Three cells: the ratio, the target and the result."""
    return [f"{ours / theirs:.2f}x", *verdict(ours / theirs, relation, target, "x")]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])
