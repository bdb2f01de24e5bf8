"""Each table of the page, with its targets."""

from collections import defaultdict
from collections.abc import Callable

from .disk_tables import DISK_TABLES
from .leveldb import LEVELDB_TABLES
from .markdown import VERDICT, duration, number, rate, ratio, table, verdict
from .programs import Figures
from .record import Record
from .readers import READER_TABLES
from .release import CASES, OPERATIONS
from .sections import RECORDS, SKEWS, SMALL_CASES, SPACE_CASES
from .transactions import TRANSACTION_TABLES

Table = Callable[[Record], str]

PHASES = {"Load": "insert", "get": "get", "get-many": "`get_many`", "get-dependent": "dependent get",
          "first-scan": "first scan of 100", "scan": "scan of 100", "A": "YCSB A", "C": "YCSB C", "E": "YCSB E"}
PEERS = {"lmdb": "LMDB", "rocksdb": "RocksDB", "absl": "`absl::btree_map`"}
BUFFERINGS = [(keys, buffer) for keys in ("uniform", "80-20") for buffer in ("off", "multiple split", "double split")]


def with_peers(render: Table, record: Record) -> str:
    """The table, and under it the builds and warnings of the sections that it draws on."""
    watched = Record(record.sections)
    parts = [render(watched)]
    for section in sorted(watched.consulted):
        measured = record.sections[section]
        parts += [f"{PEERS[engine]} {build}." for engine, build in measured.get("builds", {}).items()]
        parts += [f"**Warning:** {warning}" for warning in measured.get("warnings", [])]
    return "\n\n".join(dict.fromkeys(parts))


def machines(record: Record) -> str:
    sections: defaultdict[tuple[str, int], list[str]] = defaultdict(list)
    for name, measured in sorted(record.sections.items()):
        sections[measured["machine"], measured["repeats"]].append(name)
    return table(["Machine", "Repeats", "Sections"],
                 ([machine, str(repeats), ", ".join(names)] for (machine, repeats), names in sections.items()))


def race(section: str, peer: str, targets: dict[str, float | None]) -> Table:
    def render(record: Record) -> str:
        rows = []
        for phase, target in targets.items():
            ours, theirs = record[section][f"{phase}/pmtree"], record[section][f"{phase}/{peer}"]
            cells = [duration(1e9 / each) if phase == "get-dependent" else rate(each) for each in (ours, theirs)]
            rows.append([PHASES[phase], *cells, *ratio(ours, theirs, target)])
        return table(["Operation", "pmtree", PEERS[peer], "Speed-up", *VERDICT], rows)

    return render


def rates_by_threads(record: Record, phase: str) -> dict[int, float]:
    return {int(name.partition("/")[0]): each for name, each in record["threads"].items()
            if name.partition("/")[2] == f"{phase}/pmtree"}


def threads(record: Record) -> str:
    rows = []
    counts = sorted(rates_by_threads(record, "Load"))
    for phase, target in {"Load": 1.5, "get": 1.7, "scan": 1.7, "A": 1.5}.items():
        rates = rates_by_threads(record, phase)
        rows.append([PHASES[phase], *(rate(rates[count]) for count in counts), *ratio(rates[2], rates[1], target)])
    return table(["Threads", *map(str, counts), "Two over one", *VERDICT], rows)


def factors(record: Record) -> str:
    operations = ("insert", "get", "scan")
    return table(["With", *operations], (
        [name, *(duration(times[f"{operation}_ns"]) for operation in operations)]
        for name, times in grid(record["factors"], "factor").items()))


def tail(record: Record) -> str:
    rows = []
    for rank, target in {"p50": None, "p99": 1 / 3, "p99.99": 1}.items():
        ours, theirs = (record["int"][f"Load/{engine}/{rank}"] for engine in ("pmtree", "lmdb"))
        rows.append([rank, duration(ours), duration(theirs), *ratio(ours, theirs, target, "at most")])
    return table(["Insert latency", "pmtree", "LMDB", "Ratio", *VERDICT], rows)


def grow(record: Record) -> str:
    pools, awaited, slowest, dram = (
        record["grow"][f"grow/{name}"] for name in ("pools", "awaited_pools", "slowest_ns", "dram_per_key"))
    return table(["Figure", "Measured", *VERDICT], [
        ["Pools that an insert waited for", f"{awaited:.0f} of {pools:.0f}", *verdict(awaited, "at most", 0)],
        ["Slowest insert", duration(slowest), "", ""],
        ["Bytes of DRAM gained, per key", number(dram), *verdict(dram, "under", 1)],
    ])


def space(record: Record) -> str:
    figures = record["space"]

    def row(case: str, labels: list[str], peers: tuple[str, ...], target: float | None = None) -> list[str]:
        data = figures[f"{case}/Load/pmtree/data"]
        disk = {engine: figures[f"{case}/Load/{engine}/disk"] for engine in ("pmtree", *peers)}
        cells = [f"{number(disk[engine])} ({disk[engine] / data:.1f}x)" if engine in disk else ""
                 for engine in ("pmtree", "lmdb", "rocksdb")]
        return [*labels, number(data), *cells, number(figures[f"{case}/Load/pmtree/bytes"]),
                *verdict(disk["pmtree"], "at most", target)]

    return table(["Store", "Records", "Data", "pmtree", "LMDB", "RocksDB", "In use in pmtree", *VERDICT], [
        row("int", ["`adr`, 8-byte keys", f"{RECORDS:,}"], ("lmdb",), 32),
        row("string", ["`adr`, string keys", f"{RECORDS:,}"], ("lmdb",), figures["string/Load/lmdb/disk"]),
        *(row(f"{size}/{records}", [f"`deferred`, {size:,} B values", f"{records:,}"], ("lmdb", "rocksdb"))
          for size, records in SPACE_CASES),
    ])


def small_stores(record: Record) -> str:
    rows = []
    figures = record["small-stores"]
    for size, records in SMALL_CASES:
        for phase in ("Load", "get", "scan", "A"):
            ours, *peers = (figures[f"{size}/{phase}/{engine}"] for engine in ("pmtree", "lmdb", "rocksdb"))
            rows.append([f"{size:,} B", f"{records:,}", PHASES[phase], rate(ours), *map(rate, peers),
                         *(f"{ours / theirs:.2f}x" for theirs in peers)])
    return table(["Value", "Records", "Operation", "pmtree", "LMDB", "RocksDB", "Over LMDB", "Over RocksDB"], rows)


def rates_by_size(record: Record, phase: str) -> dict[str, float]:
    name = f"{phase}/pmtree"
    return {"1M": record["sizes"][f"1M/{name}"], "10M": record["int"][name], "64M": record["sizes"][f"64M/{name}"]}


def sizes(record: Record) -> str:
    rows = []
    for phase in ("Load", "get", "get-dependent", "scan", "A"):
        rates = rates_by_size(record, phase)
        rows.append([PHASES[phase], *(duration(1e9 / each) for each in rates.values()),
                     f"{rates['1M'] / rates['64M']:.2f}x"])
    return table(["Time per operation", "1M keys", "10M", "64M", "64M over 1M"], rows)


def skew(record: Record) -> str:
    return table(["Zipfian constant", *SKEWS], (
        [PHASES[phase], *(rate(record["skew"][f"{constant}/{phase}/pmtree"]) for constant in SKEWS)] for phase in "CA"))


def reopen(record: Record) -> str:
    rows = []
    for until, label, target in (("get", "a lookup", 2), ("split", "a node's split", None)):
        times = {(keys, end): record["reopen"][f"reopen/{keys}/{end}_{until}_ns"]
                 for keys in ("10M", "64M") for end in ("clean", "killed")}
        for case, base in ((("10M", "killed"), ("10M", "clean")), (("64M", "killed"), ("64M", "clean")),
                           (("64M", "killed"), ("10M", "killed"))):
            rows.append([label, *(f"{', '.join(each)}: {duration(times[each])}" for each in (case, base)),
                         *ratio(times[case], times[base], target, "at most")])
    return table(["Open, until", "Case", "Against", "Ratio", *VERDICT], rows)


def release(record: Record) -> str:
    rows = []
    for keys, durability, _ in CASES:
        for operation in OPERATIONS:
            now, released, median, least, greatest = (record["release"][f"{keys}/{durability}/{operation}/{what}"]
                                                      for what in ("now", "released", "ratio", "least", "greatest"))
            rows.append([f"{keys}, `{durability}`", operation, duration(now), duration(released),
                         f"{least:.2f}x to {greatest:.2f}x", *ratio(median, 1, 0.97)])
    return table(["Keys", "Operation", "Now", "1.0", "Rounds", "Speed-up", *VERDICT], rows)


def indexes(record: Record) -> str:
    rows = []
    for mode, figures in grid(record["indexes"], "indexes").items():
        sizes = {"Space in use": "used_bytes", "Files": "file_bytes", "DRAM, once opened": "dram_bytes"}
        threads = figures["new_threads"]
        rows += [[f"`{mode}`", *row] for row in (
            *([label, f"{figures[name] / 1024:.2f} KiB", *verdict(figures[name] / 1024, "at most", 4, " KiB")]
              for label, name in sizes.items()),
            ["Creating", duration(record["indexes"][f"indexes/{mode}"] / figures["indexes"]), "", ""],
            ["Dropping", duration(figures["drop_ns"]), "", ""],
            ["Threads started by opening all", f"{threads:.0f}", *verdict(threads, "at most", 0)],
            *([label, "; with one index, ".join(duration(figures[f"{step}_{size}_ns"]) for size in ("many", "one")), "", ""]
              for label, step in (("`Store::open`", "open"), ("The first `index` and lookup", "index"))),
        )]
    return table(["Mode", "Figure", "Measured", *VERDICT], rows)


def bulk(record: Record) -> str:
    rates = {how: 1e9 * record["bulk"][f"load/{how}/keys"] / record["bulk"][f"load/{how}"]
             for how in ("bulk", "random", "ascending")}
    return table(["Order of the puts", "`bulk_load`", "`put`", "Speed-up", *VERDICT], (
        [order, rate(rates["bulk"]), rate(rates[order]), *ratio(rates["bulk"], rates[order], 5)]
        for order in ("random", "ascending")))


def sync(record: Record) -> str:
    rows = []
    for writers in ("1", "16"):
        for phase in ("Load", "A"):
            for peer, relation in (("rocksdb", "at least"), ("lmdb", "over")):
                ours, theirs = (record["sync"][f"{writers}/{phase}/{engine}"] for engine in ("pmtree", peer))
                rows.append([writers, PHASES[phase], rate(ours), f"{PEERS[peer]}: {rate(theirs)}",
                             *ratio(ours, theirs, 1, relation)])
    return table(["Threads", "Operation", "pmtree", "Peer", "Speed-up", *VERDICT], rows)


def buffered_gets(record: Record) -> str:
    times = {state: record["buffered-gets"][f"buffered gets/{state}_ns"] for state in ("off", "empty", "holding")}
    held_mib = record["buffered-gets"]["buffered gets/buffer_bytes_after"] / 2**20
    updated = f"After updates to a tenth of the keys ({number(held_mib)} MiB still held at the end)"
    return table(["Buffer", "A get", "With the buffer off", "Ratio", *VERDICT], (
        [label, duration(times[state]), duration(times["off"]), *ratio(times[state], times["off"], 1.25, "at most")]
        for state, label in (("empty", "Empty"), ("holding", updated))))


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


def grid(figures: Figures, family: str) -> dict[str, dict[str, float]]:
    """The figures that are named FAMILY/ROW/COLUMN."""
    rows: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for name, value in figures.items():
        parts = name.split("/")
        if parts[0] == family and len(parts) == 3:
            rows[parts[1]][parts[2]] = value
    return rows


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


TABLES: dict[str, Table] = {
    "machines": machines,
    "int": race("int", "lmdb",
                {"Load": 5, "get": 5, "get-many": 10, "get-dependent": None, "first-scan": 1.5, "scan": 3, "A": 5}),
    "absl": race("int", "absl", {"Load": None, "get": 2, "get-dependent": None, "scan": None, "A": None}),
    "string": race("string", "lmdb", {"Load": 4, "get": 3, "first-scan": 1.5, "scan": 2.5}),
    "ascending": race("ascending", "lmdb", {"Load": 2.5, "get": 2.5, "first-scan": 1.5, "scan": 2}),
    "prefixes": race("prefixes", "lmdb", {"Load": 3, "get": 2.3, "first-scan": 1.5, "scan": 2}),
    "records": race("records", "lmdb", {"Load": 3, "A": 2, "C": 1.8, "E": 1.5}),
    "factors": factors,
    "one-core": race("one-core", "lmdb", {"Load": None, "get": None}),
    "threads": threads,
    "tail": tail,
    "grow": grow,
    "space": space,
    "sizes": sizes,
    "skew": skew,
    "reopen": reopen,
    "release": release,
    "indexes": indexes,
    "bulk": bulk,
    "deferred": race("deferred", "rocksdb", {"Load": 3, "A": 3}),
    **DISK_TABLES,
    **TRANSACTION_TABLES,
    **READER_TABLES,
    **LEVELDB_TABLES,
    "small-stores": small_stores,
    "sync": sync,
    "buffered-gets": buffered_gets,
    "buffer": buffer,
    "node": timings("node", "Search", ""),
    "simd": simd,
    "mode": timings("mode", "Overwrite, by value size"),
    "raw": timings("raw", "Write"),
    "art": art,
    "allocator": timings("allocator", "Allocation"),
    "traffic": traffic,
}
