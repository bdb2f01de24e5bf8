"""The tables of the sections that run pmtree-micro."""

from collections import defaultdict

from .markdown import duration, number, rate, table
from .programs import Figures
from .record import Record, Table

BUFFERINGS = [(keys, buffer) for keys in ("uniform", "80-20") for buffer in ("off", "multiple split", "double split")]


def grid(figures: Figures, family: str) -> dict[str, dict[str, float]]:
    """The figures that are named FAMILY/ROW/COLUMN."""
    rows: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for name, value in figures.items():
        parts = name.split("/")
        if parts[0] == family and len(parts) == 3:
            rows[parts[1]][parts[2]] = value
    return rows


def grow(record: Record) -> str:
    pools, awaited, slowest, dram = (
        record["grow"][f"grow/{name}"] for name in ("pools", "awaited_pools", "slowest_ns", "dram_per_key"))
    return table(["Pools that an insert waited for", "Slowest insert", "Bytes of DRAM gained, per key"],
                 [[f"{awaited:.0f} of {pools:.0f}", duration(slowest), number(dram)]])


def bulk(record: Record) -> str:
    ways = {"bulk": "`bulk_load`", "ascending": "`put`, in ascending order", "random": "`put`, in random order"}
    rates = (1e9 * record["bulk"][f"load/{way}/keys"] / record["bulk"][f"load/{way}"] for way in ways)
    return table(list(ways.values()), [list(map(rate, rates))])


def reopen(record: Record) -> str:
    cases = [(keys, end) for keys in ("10M", "64M") for end in ("clean", "killed")]
    return table(["Open, until", *(f"{keys} keys, {end}" for keys, end in cases)], (
        [label, *(duration(record["reopen"][f"reopen/{keys}/{end}_{until}_ns"]) for keys, end in cases)]
        for until, label in (("get", "a lookup"), ("split", "a node's split"))))


def indexes(record: Record) -> str:
    def column(mode: str, figures: Figures) -> dict[str, str]:
        sizes = {"Space in use": "used_bytes", "Files": "file_bytes", "DRAM, once opened": "dram_bytes"}
        steps = {"`Store::open`": "open", "The first `index` and lookup": "index"}
        return {
            **{label: f"{figures[name] / 1024:.2f} KiB" for label, name in sizes.items()},
            "Creating": duration(record["indexes"][f"indexes/{mode}"] / figures["indexes"]),
            "Dropping": duration(figures["drop_ns"]),
            "Threads started by opening all": f"{figures['new_threads']:.0f}",
            **{label: f"{duration(figures[f'{step}_many_ns'])} ({duration(figures[f'{step}_one_ns'])})"
               for label, step in steps.items()},
        }

    columns = {f"`{mode}`": column(mode, figures) for mode, figures in grid(record["indexes"], "indexes").items()}
    labels = next(iter(columns.values()))
    return table(["Figure", *columns], ([label, *(cells[label] for cells in columns.values())] for label in labels))


def buffered_gets(record: Record) -> str:
    figures = record["buffered-gets"]
    held_mib = figures["buffered gets/buffer_bytes_after"] / 2**20
    states = {"off": "Off", "empty": "Empty",
              "holding": f"After updates to a tenth of the keys ({number(held_mib)} MiB still held at the end)"}
    return table(["Buffer", "A get"],
                 ([label, duration(figures[f"buffered gets/{state}_ns"])] for state, label in states.items()))


def buffer(record: Record) -> str:
    figures = record["buffer"]
    ranks = ("p50", "p99", "p99.9", "p99.99")
    rows = []
    for keys, buffering in BUFFERINGS:
        name = f"buffer/{keys}/{buffering}"
        rows.append([keys.replace("-", "/"), buffering, rate(1e9 * figures[f"{name}/keys"] / figures[name]),
                     *(duration(figures[f"{name}/{rank}"]) for rank in ranks),
                     *(number(figures[f"buffer traffic/{keys}/{buffering}/{what}"]) for what in ("blocks", "fences"))])
    return table(["Keys", "Buffer", "Inserts", *ranks, "256-byte blocks", "Fences"], rows)


def factors(record: Record) -> str:
    operations = ("insert", "get", "scan")
    return table(["With", *operations], (
        [name, *(duration(times[f"{operation}_ns"]) for operation in operations)]
        for name, times in grid(record["factors"], "factor").items()))


def timings(family: str, corner: str, column_unit: str = " B") -> Table:
    def render(record: Record) -> str:
        rows = grid(record["micro"], family)
        columns = list(next(iter(rows.values())))
        return table([corner, *(column + column_unit for column in columns)],
                     ([name, *(duration(row[column]) for column in columns)] for name, row in rows.items()))

    return render


def simd(record: Record) -> str:
    return table(["Instructions", "Matching 64 fingerprints"], (
        [name.removeprefix("simd/"), duration(time)] for name, time in record["micro"].items()
        if name.startswith("simd/")))


def art(record: Record) -> str:
    figures = record["micro"]
    return table(["Keys", "ART updates", "An insert", "0 hops", "1", "2", "3", "4", "More"], (
        [order, how, duration(time), *(f"{figures[f'art/{order}/{how}/hops{hops}']:.2%}" for hops in range(6))]
        for order, times in grid(figures, "art").items() for how, time in times.items()))


def traffic(record: Record) -> str:
    return table(["Keys", "Operation", "Lines flushed", "Fences", "256-byte blocks"], (
        [keys.removesuffix(" keys"), operation,
         *(number(counts[f"{operation} {what}"]) for what in ("lines", "fences", "blocks"))]
        for keys, counts in grid(record["micro"], "traffic").items()
        for operation in ("insert", "update", "erase", "get", "scan")))


MICRO_TABLES: dict[str, Table] = {
    "grow": grow,
    "bulk": bulk,
    "reopen": reopen,
    "indexes": indexes,
    "buffered-gets": buffered_gets,
    "buffer": buffer,
    "factors": factors,
    "node": timings("node", "Search", ""),
    "simd": simd,
    "mode": timings("mode", "Overwrite, by value size"),
    "raw": timings("raw", "Write"),
    "art": art,
    "allocator": timings("allocator", "Allocation"),
    "traffic": traffic,
}
