"""The sections that run pmtree-transactions, and their tables."""

import json
from collections.abc import Callable
from typing import NamedTuple

from .disk_tables import ENGINES, by_engine
from .markdown import VERDICT, duration, number, rate, ratio, table, verdict
from .programs import Figures, Programs, medians, prefixed
from .record import Record

RECORDS = 1_000_000
HOT = ("1000", "100", "10", "2")
CHANGED = ("0", "1", "10", "100")
SNAPSHOT_CASES = [(keys, mode) for mode in ("adr", "deferred") for keys in ("int", "string")]


class Race(NamedTuple):
    """A mode's target, and the threads with which it is shown under contention."""

    mode: str
    threads: int
    peer: str
    target: float
    contended_threads: int


RACES = [Race("adr", 1, "lmdb", 1.5, 2), Race("deferred", 1, "rocksdb", 2, 2), Race("sync", 16, "lmdb", 5, 16)]


def measure(run: Programs, what: str, mode: str, *flags: str) -> Figures:
    def once() -> Figures:
        report = json.loads(run.output_of(
            "pmtree-transactions", what, "--durability", mode, "--records", str(run.scaled(RECORDS)),
            "--dir", str(run.memory_dir if mode == "adr" else run.disk_dir),
            "--seconds", str(max(0.005, run.scale / 2)), *flags))
        run.builds.update(report["builds"])
        run.warnings.update(report["warnings"])
        figures: Figures = report["figures"]
        return figures

    return prefixed(mode, medians([once() for _ in range(run.repeats)]))


def transfers(run: Programs) -> Figures:
    figures: Figures = {}
    for race in RACES:
        figures |= measure(run, "transfers", race.mode, "--threads", "1")
        figures |= measure(run, "transfers", race.mode, f"--threads={race.contended_threads}", f"--hot={','.join(HOT)}")
    return figures


def snapshots(run: Programs) -> Figures:
    return measure(run, "snapshots", "adr") | measure(run, "snapshots", "deferred")


def transfer_rates(record: Record) -> str:
    rows = []
    for race in RACES:
        for threads in sorted({1, race.threads}):
            row = f"{race.mode}/{threads}/all"
            rates = by_engine(record["transfers"], row)
            target = race.target if threads == race.threads else None
            rows.append([f"`{race.mode}`", str(threads), *map(rate, rates), ENGINES[race.peer],
                         *ratio(rates[0], record["transfers"][f"{row}/{race.peer}"], target)])
    return table(["Mode", "Threads", *ENGINES.values(), "Against", "Speed-up", *VERDICT], rows)


def contention(record: Record) -> str:
    rows = []
    for race in RACES:
        for hot in ("all", *HOT):
            row = f"{race.mode}/{race.contended_threads}/{hot}"
            rates = by_engine(record["transfers"], row)
            rows.append([f"`{race.mode}`", str(race.contended_threads), hot, *map(rate, rates),
                         f"{rates[0] / max(rates[1:]):.2f}x", f"{record['transfers'][f'{row}/pmtree/tries']:.2f}"])
    return table(["Mode", "Threads", "Accounts", *ENGINES.values(), "Over the faster peer", "pmtree's tries"], rows)


def snapshot_costs(record: Record) -> str:
    rows = []
    for keys, mode in SNAPSHOT_CASES:
        take, live, beside, history = (record["snapshots"][f"{mode}/{keys}/{what}"]
                                       for what in ("take", "put/live", "put/snapshot", "history"))
        rows.append([f"{keys}, `{mode}`", duration(take), *verdict(take / 1000, "at most", 1, " µs"), duration(live),
                     *ratio(beside, live, 2, "at most"), number(history)])
    return table(["Keys", "Take and release", *VERDICT, "Put", "Beside a snapshot", *VERDICT, "Bytes a key"], rows)


def snapshot_reads(record: Record) -> str:
    def cell(name: str) -> str:
        times = record["snapshots"][f"{name}/snapshot"] / record["snapshots"][f"{name}/live"]
        return f"{times:.2f}x, {verdict(times, 'at most', 1.3)[1]}"

    rows = [[f"{keys}, `{mode}`", read, *(cell(f"{mode}/{keys}/{read}/{changed}") for changed in CHANGED)]
            for keys, mode in SNAPSHOT_CASES for read in ("get", "scan")]
    return table(["Keys", "Read", *(f"{changed}% changed" for changed in CHANGED)], rows)


TRANSACTION_TABLES: dict[str, Callable[[Record], str]] = {
    "transfers": transfer_rates,
    "contention": contention,
    "snapshot-costs": snapshot_costs,
    "snapshot-reads": snapshot_reads,
}
