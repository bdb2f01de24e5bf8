"""The sections that run pmtree-readers, and their tables."""

import json
from collections.abc import Callable

from .markdown import VERDICT, duration, ratio, table
from .programs import Figures, Programs, medians, prefixed
from .record import Record

RECORDS = 1_000_000
MODES = ("adr", "deferred")
CASES = [(keys, mode) for mode in MODES for keys in ("int", "string")]


def measure(run: Programs, what: str) -> Figures:
    figures: Figures = {}
    for mode in MODES:
        flags = ["--durability", mode, "--records", str(max(100, run.scaled(RECORDS))),
                 "--dir", str(run.memory_dir if mode == "adr" else run.disk_dir)]
        rounds = [json.loads(run.output_of("pmtree-readers", what, *flags)) for _ in range(run.repeats)]
        figures |= prefixed(mode, medians(rounds))
    return figures


def verification(record: Record) -> str:
    rows = []
    for keys, mode in CASES:
        for read, label, target in (("get", "get", 1.05), ("scan", "scan of 100", 1.05), ("first", "first gets", None)):
            written, reopened = (record["verification"][f"{mode}/{keys}/{read}/{side}"]
                                 for side in ("written", "reopened"))
            rows.append([f"{keys}, `{mode}`", label, duration(written), duration(reopened),
                         *ratio(reopened, written, target, "at most")])
    return table(["Keys", "Read", "Just written", "Reopened", "Ratio", *VERDICT], rows)


def reader_gets(record: Record) -> str:
    rows = []
    for keys, mode in CASES:
        for writer in ("idle", "busy"):
            own, reader = (record["readers"][f"{mode}/{keys}/{writer}/{side}"] for side in ("own", "reader"))
            rows.append([f"{keys}, `{mode}`", writer, duration(own), duration(reader),
                         *ratio(reader, own, 1.5, "at most")])
    return table(["Keys", "Writer", "Its own get", "The reader's", "Ratio", *VERDICT], rows)


def writer_puts(record: Record) -> str:
    rows = []
    for keys, mode in CASES:
        alone, other, reader = (record["readers"][f"{mode}/{keys}/put/{side}"] for side in ("alone", "other", "reader"))
        rows.append([f"{keys}, `{mode}`", *map(duration, (alone, other, reader)), *ratio(other, reader, 0.95)])
    return table(["Keys", "Alone", "Beside another store's reader", "Beside its reader", "Rate kept", *VERDICT], rows)


READER_TABLES: dict[str, Callable[[Record], str]] = {
    "verification": verification,
    "reader-gets": reader_gets,
    "writer-puts": writer_puts,
}
