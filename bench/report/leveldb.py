"""The race of the real LevelDB against its replacement, and its tables."""

import os

from .markdown import duration, rate, speed_up, table
from .programs import Figures, Programs, medians, prefixed
from .record import Record, Table

RECORDS = 1_000_000
SIDES = ("replacement", "leveldb")
WRITES = {"fill": "random fill", "overwrite": "overwrite", "ascending": "sequential fill"}
READS = {"first-get": "random read", "first-scan": "scan",
         "get": "random read, once compacted", "scan": "scan, once compacted"}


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
    for name, label in (WRITES | READS).items():
        ours, theirs = both(record, name)
        rows.append([label, rate(ours), rate(theirs), speed_up(ours, theirs)])
    return table(["Operation", "pmtree", "LevelDB", "Speed-up"], rows)


def costs(record: Record) -> str:
    rows = [[label, *map(duration, both(record, f"{name}/worst")),
             *(f"{space:.2f}x" for space in both(record, f"{name}/space"))] for name, label in WRITES.items()]
    return table(["Operation", "pmtree's slowest put", "LevelDB's", "pmtree's files over the data", "LevelDB's"], rows)


LEVELDB_TABLES: dict[str, Table] = {"leveldb": rates, "leveldb-costs": costs}
