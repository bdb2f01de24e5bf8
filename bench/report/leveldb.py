"""The race of the real LevelDB against its replacement, and its tables."""

import os
from collections.abc import Callable

from .markdown import VERDICT, duration, rate, ratio, table
from .programs import Figures, Programs, medians, prefixed
from .record import Record

RECORDS = 1_000_000
SIDES = ("replacement", "leveldb")
WRITES = (("fill", "random fill", 1.5), ("overwrite", "overwrite", 1.5), ("ascending", "sequential fill", 1))
READS = (("first-get", "random read", 2), ("first-scan", "scan", 1),
         ("get", "random read, once compacted", 2), ("scan", "scan, once compacted", 1))


def measure(run: Programs) -> Figures:
    if not os.environ.get("PMTREE_LEVELDB_ROOT"):
        run.warnings.add("This is the system's LevelDB. Debian's has its assertions on, which flatters pmtree.")
    rounds = []
    for _ in range(run.repeats):
        for side in SIDES:
            output = run.output_of(f"pmtree-race-{side}", str(run.disk_dir), str(run.scaled(RECORDS)))
            rounds.append(prefixed(side, {name: float(value) for name, value in map(str.split, output.splitlines())}))
    return medians(rounds)


def both(record: Record, name: str) -> list[float]:
    return [record["leveldb"][f"{side}/{name}"] for side in SIDES]


def rates(record: Record) -> str:
    rows = []
    for name, label, target in WRITES + READS:
        ours, theirs = both(record, name)
        rows.append([label, rate(ours), rate(theirs), *ratio(ours, theirs, target)])
    return table(["Operation", "pmtree", "LevelDB", "Speed-up", *VERDICT], rows)


def costs(record: Record) -> str:
    rows = [[label, *map(duration, both(record, f"{name}/worst")),
             *(f"{space:.2f}x" for space in both(record, f"{name}/space"))] for name, label, _ in WRITES]
    return table(["Operation", "pmtree's slowest put", "LevelDB's", "pmtree's files over the data", "LevelDB's"], rows)


LEVELDB_TABLES: dict[str, Callable[[Record], str]] = {"leveldb": rates, "leveldb-costs": costs}
