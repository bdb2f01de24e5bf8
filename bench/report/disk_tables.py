"""The tables of the sections that run pmtree-disk, with their targets."""

from collections.abc import Callable

from .disk import CASES
from .markdown import VERDICT, duration, number, rate, ratio, table, verdict
from .programs import Figures
from .record import Record

ENGINES = {"pmtree": "pmtree", "lmdb": "LMDB", "rocksdb": "RocksDB"}
WRITES = ("put", "batch", "overwrite")
WORST_PUT_MS = 100
DRAM_BUDGETS_MIB = 128 + 64  # The write buffer's and the order cache's.
MIB = 1 << 20


def by_engine(figures: Figures, row: str) -> list[float]:
    return [figures[f"{row}/{engine}"] for engine in ENGINES]


def against_faster_peer(rates: list[float], target: float) -> list[str]:
    return [*map(rate, rates), *ratio(rates[0], max(rates[1:]), target)]


def warm(record: Record) -> str:
    rows = []
    for case in CASES:
        for phase, target in (dict.fromkeys(WRITES, case.write) | {"get": case.get, "seek": case.seek}).items():
            rates = by_engine(record["disk"], f"{case.value_bytes}/{phase}")
            rows.append([case.label, phase, *against_faster_peer(rates, target)])
    return table(["Records", "Operation", *ENGINES.values(), "Over the faster peer", *VERDICT], rows)


def space(record: Record) -> str:
    rows = []
    for case in CASES:
        for phase in WRITES:
            sizes = by_engine(record["disk"], f"{case.value_bytes}/{phase}/disk")
            rows.append([case.label, phase, *(f"{size:.2f}x" for size in sizes),
                         *verdict(sizes[0], "at most", case.space, "x")])
    return table(["Records", "After", *ENGINES.values(), *VERDICT], rows)


def worst_puts(record: Record) -> str:
    rows = []
    for case in CASES:
        for phase in ("put", "overwrite"):
            worst, close = (by_engine(record["disk"], f"{case.value_bytes}/{phase}/{what}")
                            for what in ("worst", "close"))
            cells = [f"{duration(1e9 * seconds)} ({share:.0%})" for seconds, share in zip(worst, close, strict=True)]
            rows.append([case.label, phase, *cells, *verdict(1e3 * worst[0], "under", WORST_PUT_MS, " ms")])
    return table(["Records", "Operation", *ENGINES.values(), *VERDICT], rows)


def cold(record: Record) -> str:
    figures = record["cold"]
    load, puts = by_engine(figures, "ascending"), by_engine(figures, "cold-put")
    bulk = [figures["bulk-load/pmtree"], *load[1:]]
    return table(["Operation", *ENGINES.values(), "Over the faster peer", *VERDICT], [
        ["ascending batches", *against_faster_peer(load, 0.9)],
        ["`bulk_load`, against the peers' batches", *against_faster_peer(bulk, 0.9)],
        ["get", *against_faster_peer(by_engine(figures, "cold-get"), 0.9)],
        ["full scan, in records", *against_faster_peer(by_engine(figures, "cold-scan"), 0.7)],
        ["put, over LMDB alone", *map(rate, puts), *ratio(puts[0], puts[1], 2)],
    ])


def cold_passes(record: Record) -> str:
    disk = record["cold"]["sequential-read/pmtree"]
    speeds = {name: record["cold"][f"cold-{name}/pmtree"] for name in ("check", "backup", "dump")}
    return table(["Operation", "Bytes in use", "A plain file, read in order", "Ratio"], (
        [f"`{name}`", *(f"{number(each / MIB)} MiB/s" for each in (speed, disk)), f"{speed / disk:.2f}x"]
        for name, speed in speeds.items()))


def dram(record: Record) -> str:
    phases = {"load": "Ascending batches", "put": "Random puts and the close", "read": "Random gets and a full scan",
              "check": "`check`"}
    peaks = {label: record["dram"][f"dram/{phase}/pmtree"] / MIB for phase, label in phases.items()}
    return table(["During", "Most DRAM", *VERDICT], (
        [label, f"{peak:.0f} MiB", *verdict(peak, "at most", DRAM_BUDGETS_MIB, " MiB")]
        for label, peak in peaks.items()))


def writers(record: Record) -> str:
    figures = record["stalls"]
    rates = {count: figures[f"writers/{count}/pmtree"] for count in (1, 4, 8, 16)}
    return table(["Writers", "Puts", "Over one writer", *VERDICT], (
        [str(count), rate(each), *ratio(each, rates[1], 0.7 if count == 16 else None)]
        for count, each in rates.items()))


def stalls(record: Record) -> str:
    figures = record["stalls"]

    def timed(label: str, row: str, limit_ms: float | None = None) -> list[str]:
        seconds = figures[f"{row}/pmtree"]
        return [label, duration(1e9 * seconds), *verdict(1e3 * seconds, "under", limit_ms, " ms")]

    reopening = figures["kill/pmtree"]
    slowdown = figures["queue/late/pmtree"] / figures["queue/early/pmtree"]
    return table(["Figure", "Measured", *VERDICT], [
        timed("Slowest put of 16 writers", "writers/16/worst", WORST_PUT_MS),
        timed("Slowest put beside large values and range erases", "mixed/worst", WORST_PUT_MS),
        timed("Slowest of those large puts", "mixed/worst-large", WORST_PUT_MS),
        timed("Slowest of those range erases", "mixed/worst-erase"),
        [f"Open and get, after a kill with {number(figures['kill/log/pmtree'] / MIB)} MiB in the log",
         duration(1e9 * reopening), *verdict(reopening, "under", 1, " s")],
        timed("A round of a new queue", "queue/early"),
        timed("A round after 1M pops", "queue/late"),
        ["The later round over the earlier", *ratio(slowdown, 1, 2, "at most")],
    ])


def one_record(record: Record) -> str:
    figures = record["one-record"]

    def size(state: str, limit_mib: float | None) -> list[str]:
        sizes = by_engine(figures, f"one-record/{state}")
        return [f"On the disk, {state}", *(f"{each / 1024:,.0f} KiB" for each in sizes), "",
                *verdict(sizes[0] / MIB, "at most", limit_mib, " MiB")]

    def speed(label: str, row: str, target: float) -> list[str]:
        rates = by_engine(figures, row)
        return [label, *map(rate, rates), *ratio(rates[0], rates[2], target)]

    return table(["Figure", *ENGINES.values(), "Over RocksDB", *VERDICT], [
        size("open", 1), size("closed", None),
        speed("Create, put and close", "create", 2), speed("Open, get and close", "reopen", 4),
    ])


DISK_TABLES: dict[str, Callable[[Record], str]] = {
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
