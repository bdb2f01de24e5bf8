"""The sections that run pmtree-transactions, and their tables."""

import json

from .disk_tables import RACE_COLUMNS, race_cells
from .markdown import duration, number, ratio, table
from .programs import Figures, Programs, medians, prefixed
from .record import Record, Table

RECORDS = 1_000_000
HOT = ("1000", "100", "10", "2")
CHANGED = ("0", "0.4", "0.7", "1", "10", "100")
SNAPSHOT_MODES = ("adr", "deferred")
SNAPSHOT_CASES = [(keys, mode) for mode in SNAPSHOT_MODES for keys in ("int", "string")]
BUSY_READERS = {"gets": "1,000 gets a snapshot", "scans": "50 scans", "single": "One get"}
CONTENDING_THREADS = {"adr": 2, "deferred": 2, "sync": 16}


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
    for mode, threads in CONTENDING_THREADS.items():
        figures |= measure(run, "transfers", mode, "--threads", "1")
        figures |= measure(run, "transfers", mode, f"--threads={threads}", f"--hot={','.join(HOT)}")
    return figures


def snapshots(run: Programs) -> Figures:
    figures: Figures = {}
    for mode in SNAPSHOT_MODES:
        figures |= measure(run, "snapshots", mode)
        figures |= prefixed("uncopied", measure(run, "snapshots", mode, "--no-copies"))
    return figures


def transfer_rates(record: Record) -> str:
    figures = record["transfers"]
    rows = []
    for mode, contending in CONTENDING_THREADS.items():
        for threads, accounts in ((1, "all"), *((contending, hot) for hot in ("all", *HOT))):
            row = f"{mode}/{threads}/{accounts}"
            tries = figures[f"{row}/pmtree/tries"]
            rows.append([f"`{mode}`", str(threads), accounts, *race_cells(figures, row), f"{tries:.2f}"])
    return table(["Mode", "Threads", "Accounts", *RACE_COLUMNS, "pmtree's tries"], rows)


def snapshot_costs(record: Record) -> str:
    rows = []
    for keys, mode in SNAPSHOT_CASES:
        take, live, held, renewed, batch_live, batch_renewed, history = (
            record["snapshots"][f"{mode}/{keys}/{what}"]
            for what in ("take", "put/live", "put/snapshot", "put/renewed", "batch/live", "batch/renewed", "history"))
        rows.append([f"{keys}, `{mode}`", duration(take), duration(live), ratio(held, live), ratio(renewed, live),
                     ratio(batch_renewed, batch_live), number(history)])
    return table(["Keys", "Take and release", "A put", "Beside one snapshot", "Beside short ones",
                  "Batches of 100 beside those", "Bytes of DRAM a key"], rows)


def busy_readers(record: Record) -> str:
    def cell(name: str, what: str) -> str:
        return ratio(record["snapshots"][f"{name}/snapshot/{what}"], record["snapshots"][f"{name}/live/{what}"])

    rows = [[f"{keys}, `{mode}`", what, *(cell(f"{mode}/{keys}/busy/{reader}", what) for reader in BUSY_READERS)]
            for keys, mode in SNAPSHOT_CASES for what in ("put", "read")]
    return table(["Keys", "Operation", *BUSY_READERS.values()], rows)


def snapshot_reads(record: Record) -> str:
    def cell(name: str) -> str:
        return ratio(record["snapshots"][f"{name}/snapshot"], record["snapshots"][f"{name}/live"])

    rows = [[f"{keys}, `{mode}`", read, *(cell(f"{mode}/{keys}/{read}/{changed}") for changed in CHANGED)]
            for keys, mode in SNAPSHOT_CASES for read in ("get", "scan")]
    return table(["Keys", "Read", *(f"{changed}% changed" for changed in CHANGED)], rows)


def uncopied_costs(record: Record) -> str:
    rows = []
    for keys, mode in SNAPSHOT_CASES:
        def figure(what: str, case: str = f"uncopied/{mode}/{keys}") -> float:
            return record["snapshots"][f"{case}/{what}"]

        reads = [ratio(figure(f"{read}/{changed}/snapshot"), figure(f"{read}/{changed}/live"))
                 for read in ("get", "scan") for changed in ("10", "100")]
        rows.append([f"{keys}, `{mode}`", ratio(figure("put/snapshot"), figure("put/live")), *reads,
                     number(figure("history"))])
    return table(["Keys", "A put", "Get, 10% changed", "100%", "Scan, 10% changed", "100%", "Bytes of DRAM a key"],
                 rows)


TRANSACTION_TABLES: dict[str, Table] = {
    "transfers": transfer_rates,
    "snapshot-costs": snapshot_costs,
    "busy-readers": busy_readers,
    "snapshot-reads": snapshot_reads,
    "uncopied-costs": uncopied_costs,
}
