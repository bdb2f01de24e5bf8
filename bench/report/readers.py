"""The sections that run pmtree-readers, and their tables."""

import json

from .markdown import duration, ratio, table
from .programs import Figures, Programs, medians, prefixed
from .record import Record, Table

RECORDS = 1_000_000
MODES = ("adr", "deferred")
CASES = [(keys, mode) for mode in MODES for keys in ("int", "string")]


def with_ratios(figures: Figures) -> Figures:
    """Two runs differ by more than the two sides of one, so each ratio is taken within its run."""
    ratios: Figures = {}
    for name, time in figures.items():
        case, _, side = name.rpartition("/")
        if side == "reopened":
            ratios[f"{case}/ratio"] = time / figures[f"{case}/written"]
        elif side == "reader":
            ratios[f"{case}/ratio"] = (figures[f"{case}/other"] / time if case.endswith("/put")
                                       else time / figures[f"{case}/own"])
    return figures | ratios


def measure(run: Programs, what: str) -> Figures:
    figures: Figures = {}
    for mode in MODES:
        flags = ["--durability", mode, "--records", str(max(100, run.scaled(RECORDS))),
                 "--dir", str(run.memory_dir if mode == "adr" else run.disk_dir)]
        rounds = [with_ratios(json.loads(run.output_of("pmtree-readers", what, *flags))) for _ in range(run.repeats)]
        figures |= prefixed(mode, medians(rounds))
        for name in (name for name in rounds[0] if name.endswith("/ratio")):
            figures[f"{mode}/{name}/least"] = min(own[name] for own in rounds)
            figures[f"{mode}/{name}/most"] = max(own[name] for own in rounds)
    return figures


def ratio_cells(figures: Figures, case: str) -> list[str]:
    least, most, median = (ratio(figures[f"{case}/ratio{part}"], 1) for part in ("/least", "/most", ""))
    return [f"{least} to {most}", median]


def verification(record: Record) -> str:
    rows = []
    for keys, mode in CASES:
        for read, label in (("get", "get"), ("scan", "scan of 100"), ("first", "first gets")):
            written, reopened = (record["verification"][f"{mode}/{keys}/{read}/{side}"]
                                 for side in ("written", "reopened"))
            rows.append([f"{keys}, `{mode}`", label, duration(written), duration(reopened),
                         *ratio_cells(record["verification"], f"{mode}/{keys}/{read}")])
    return table(["Keys", "Read", "Just written", "Reopened", "Runs", "Ratio"], rows)


def reader_gets(record: Record) -> str:
    rows = []
    for keys, mode in CASES:
        for writer in ("idle", "busy"):
            own, reader = (record["readers"][f"{mode}/{keys}/{writer}/{side}"] for side in ("own", "reader"))
            rows.append([f"{keys}, `{mode}`", writer, duration(own), duration(reader),
                         *ratio_cells(record["readers"], f"{mode}/{keys}/{writer}")])
    return table(["Keys", "Writer", "Its own get", "The reader's", "Runs", "Ratio"], rows)


def writer_puts(record: Record) -> str:
    rows = []
    for keys, mode in CASES:
        alone, other, reader = (record["readers"][f"{mode}/{keys}/put/{side}"] for side in ("alone", "other", "reader"))
        rows.append([f"{keys}, `{mode}`", *map(duration, (alone, other, reader)),
                     *ratio_cells(record["readers"], f"{mode}/{keys}/put")])
    return table(["Keys", "Alone", "Beside another store's reader", "Beside its reader", "Runs", "Rate kept"], rows)


READER_TABLES: dict[str, Table] = {
    "verification": verification,
    "reader-gets": reader_gets,
    "writer-puts": writer_puts,
}
