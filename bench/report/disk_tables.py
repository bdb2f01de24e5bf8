"""The tables of the sections that run pmtree-disk."""

from .disk import CASES
from .markdown import ENGINES, duration, number, rate, ratio, speed_up, table
from .programs import Figures
from .record import Record, Table

WRITES = ("put", "batch", "overwrite")
RACE_COLUMNS = (*ENGINES.values(), "Over the faster peer")
MIB = 1 << 20


def by_engine(figures: Figures, row: str) -> list[float]:
    return [figures[f"{row}/{engine}"] for engine in ENGINES]


def race_cells(figures: Figures, row: str) -> list[str]:
    rates = by_engine(figures, row)
    return [*map(rate, rates), speed_up(*rates)]


def warm(record: Record) -> str:
    return table(["Records", "Operation", *RACE_COLUMNS], (
        [case.label, phase, *race_cells(record["disk"], f"{case.value_bytes}/{phase}")]
        for case in CASES for phase in (*WRITES, "get", "seek")))


def space(record: Record) -> str:
    return table(["Records", "After", *ENGINES.values()], (
        [case.label, phase, *(ratio(size, 1) for size in by_engine(record["disk"], f"{case.value_bytes}/{phase}/disk"))]
        for case in CASES for phase in WRITES))


def worst_puts(record: Record) -> str:
    rows = []
    for case in CASES:
        for phase in ("put", "overwrite"):
            worst, close = (by_engine(record["disk"], f"{case.value_bytes}/{phase}/{what}")
                            for what in ("worst", "close"))
            cells = [f"{duration(1e9 * seconds)} ({share:.0%})" for seconds, share in zip(worst, close, strict=True)]
            rows.append([case.label, phase, *cells])
    return table(["Records", "Operation", *ENGINES.values()], rows)


def cold(record: Record) -> str:
    figures = record["cold"]
    bulk = figures["bulk-load/pmtree"]
    return table(["Operation", *RACE_COLUMNS], [
        ["ascending batches", *race_cells(figures, "ascending")],
        ["`bulk_load`, against the peers' batches", rate(bulk), "", "",
         speed_up(bulk, *by_engine(figures, "ascending")[1:])],
        ["get", *race_cells(figures, "cold-get")],
        ["full scan, in records", *race_cells(figures, "cold-scan")],
        ["the same after a load in random order", *race_cells(figures, "scattered-scan")],
        ["put", *race_cells(figures, "cold-put")],
    ])


def cold_passes(record: Record) -> str:
    rows = {"`check`": "cold-check", "`backup`": "cold-backup", "`dump`": "cold-dump",
            "Reading a plain file in order": "sequential-read", "Copying it, with a sync": "sequential-copy"}
    return table(["Operation", "Rate"], (
        [label, f"{number(record['cold'][f'{row}/pmtree'] / MIB)} MiB/s"] for label, row in rows.items()))


def dram(record: Record) -> str:
    phases = {"load": "Ascending batches", "put": "Random puts and the close", "read": "Random gets and a full scan",
              "check": "`check`"}
    return table(["During", "Most DRAM"], (
        [label, f"{record['dram'][f'dram/{phase}/pmtree'] / MIB:.0f} MiB"] for phase, label in phases.items()))


def writers(record: Record) -> str:
    counts = ("1", "4", "8", "16")
    rates = (record["stalls"][f"writers/{count}/pmtree"] for count in counts)
    return table(["Writers", *counts], [["Puts", *map(rate, rates)]])


def stalls(record: Record) -> str:
    figures = record["stalls"]
    rows = {
        "Slowest put of 16 writers": "writers/16/worst",
        "Slowest put beside large values and range erases": "mixed/worst",
        "Slowest of those large puts": "mixed/worst-large",
        "Slowest of those range erases": "mixed/worst-erase",
        f"Open and get, after a kill with {number(figures['kill/log/pmtree'] / MIB)} MiB in the log": "kill",
        "A round of a new queue": "queue/early",
        "A round after 1M pops": "queue/late",
    }
    return table(["Figure", "Time"], ([label, duration(1e9 * figures[f"{row}/pmtree"])] for label, row in rows.items()))


def one_record(record: Record) -> str:
    figures = record["one-record"]
    sizes = {state: by_engine(figures, f"one-record/{state}") for state in ("open", "closed")}
    return table(["Figure", *RACE_COLUMNS], [
        *([f"On the disk, {state}", *(f"{size / 1024:,.0f} KiB" for size in sizes[state]), ""] for state in sizes),
        ["Create, put and close", *race_cells(figures, "create")],
        ["Open, get and close", *race_cells(figures, "reopen")],
    ])


DISK_TABLES: dict[str, Table] = {
    "disk": warm,
    "disk-space": space,
    "worst-puts": worst_puts,
    "cold": cold,
    "cold-passes": cold_passes,
    "dram": dram,
    "writers": writers,
    "stalls": stalls,
    "one-record": one_record,
}
