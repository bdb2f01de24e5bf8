"""Numbers, ratios and tables as Markdown."""

import math
from collections.abc import Iterable, Sequence

ENGINES = {"pmtree": "pmtree", "lmdb": "LMDB", "rocksdb": "RocksDB"}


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


def ratio(value: float, base: float) -> str:
    return f"{value / base:.2f}x"


def speed_up(ours: float, *peers: float) -> str:
    """Our rate over the fastest peer's, in bold where it is a loss."""
    text = ratio(ours, max(peers))
    return f"**{text}**" if text.startswith("0") else text


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])
