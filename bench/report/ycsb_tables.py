"""The tables of the sections that run pmtree-ycsb."""

from .disk_tables import RACE_COLUMNS, race_cells
from .markdown import ENGINES, duration, number, rate, ratio, speed_up, table
from .record import Record, Table
from .sections import RECORDS, SKEWS, SMALL_CASES, SPACE_CASES

PHASES = {"Load": "insert", "get": "get", "get-many": "`get_many`", "get-dependent": "dependent get",
          "first-scan": "first scan of 100", "scan": "scan of 100", "A": "YCSB A", "C": "YCSB C", "E": "YCSB E"}
PEERS = ENGINES | {"absl": "`absl::btree_map`"}
KEY_SHAPE_PHASES = ("Load", "get", "first-scan", "scan")


def race(section: str, peers: tuple[str, ...], phases: tuple[str, ...]) -> Table:
    def render(record: Record) -> str:
        rows = []
        for phase in phases:
            ours, *theirs = (record[section][f"{phase}/{engine}"] for engine in ("pmtree", *peers))
            cells = [duration(1e9 / each) if phase == "get-dependent" else rate(each) for each in (ours, *theirs)]
            rows.append([PHASES[phase], *cells, *(speed_up(ours, each) for each in theirs)])
        names = [PEERS[peer] for peer in peers]
        return table(["Operation", "pmtree", *names, *(f"Over {name}" for name in names)], rows)

    return render


def tail(record: Record) -> str:
    ranks = ("p50", "p99", "p99.99")
    return table(["Insert latency", *ranks], (
        [ENGINES[engine], *(duration(record["int"][f"Load/{engine}/{rank}"]) for rank in ranks)]
        for engine in ("pmtree", "lmdb")))


def rates_by_threads(record: Record, phase: str) -> dict[int, float]:
    return {int(name.partition("/")[0]): each for name, each in record["threads"].items()
            if name.partition("/")[2] == f"{phase}/pmtree"}


def threads(record: Record) -> str:
    rows = []
    counts = sorted(rates_by_threads(record, "Load"))
    for phase in ("Load", "get", "scan", "A"):
        rates = rates_by_threads(record, phase)
        rows.append([PHASES[phase], *(rate(rates[count]) for count in counts), ratio(rates[2], rates[1])])
    return table(["Threads", *map(str, counts), "Two over one"], rows)


def rates_by_size(record: Record, phase: str) -> dict[str, float]:
    name = f"{phase}/pmtree"
    return {"1M": record["sizes"][f"1M/{name}"], "10M": record["int"][name], "64M": record["sizes"][f"64M/{name}"]}


def sizes(record: Record) -> str:
    rows = []
    for phase in ("Load", "get", "get-dependent", "scan", "A"):
        small, large = (1e9 / record["sizes"][f"{keys}/{phase}/pmtree"] for keys in ("1M", "64M"))
        rows.append([PHASES[phase], duration(small), duration(large), ratio(large, small)])
    return table(["Time per operation", "1M keys", "64M keys", "Ratio"], rows)


def skew(record: Record) -> str:
    return table(["Zipfian constant", *SKEWS], (
        [PHASES[phase], *(rate(record["skew"][f"{constant}/{phase}/pmtree"]) for constant in SKEWS)] for phase in "CA"))


def space(record: Record) -> str:
    figures = record["space"]

    def row(case: str, store: str, records: int, peers: tuple[str, ...]) -> list[str]:
        data, used = (figures[f"{case}/Load/pmtree/{what}"] for what in ("data", "bytes"))
        disk = {engine: figures[f"{case}/Load/{engine}/disk"] for engine in ("pmtree", *peers)}
        cells = [f"{number(disk[engine])} ({disk[engine] / data:.1f}x)" if engine in disk else "" for engine in ENGINES]
        return [store, f"{records:,}", number(data), *cells, number(used)]

    return table(["Store", "Records", "Data", *ENGINES.values(), "In use in pmtree"], [
        row("int", "`adr`, 8-byte keys", RECORDS, ("lmdb",)),
        row("string", "`adr`, string keys", RECORDS, ("lmdb",)),
        *(row(f"{size}/{records}", f"`deferred`, {size:,} B values", records, ("lmdb", "rocksdb"))
          for size, records in SPACE_CASES),
    ])


def small_stores(record: Record) -> str:
    return table(["Value", "Operation", *RACE_COLUMNS], (
        [f"{size:,} B", PHASES[phase], *race_cells(record["small-stores"], f"{size}/{phase}")]
        for size, _ in SMALL_CASES for phase in ("Load", "get", "scan", "A")))


def sync(record: Record) -> str:
    return table(["Threads", "Operation", *RACE_COLUMNS], (
        [writers, PHASES[phase], *race_cells(record["sync"], f"{writers}/{phase}")]
        for writers in ("1", "16") for phase in ("Load", "A")))


YCSB_TABLES: dict[str, Table] = {
    "int": race("int", ("lmdb", "absl"), ("Load", "get", "get-many", "get-dependent", "first-scan", "scan", "A")),
    "tail": tail,
    "string": race("string", ("lmdb",), KEY_SHAPE_PHASES),
    "ascending": race("ascending", ("lmdb",), KEY_SHAPE_PHASES),
    "prefixes": race("prefixes", ("lmdb",), KEY_SHAPE_PHASES),
    "records": race("records", ("lmdb",), ("Load", "A", "C", "E")),
    "one-core": race("one-core", ("lmdb",), ("Load", "get")),
    "deferred": race("deferred", ("rocksdb",), ("Load", "A")),
    "threads": threads,
    "sizes": sizes,
    "skew": skew,
    "space": space,
    "small-stores": small_stores,
    "sync": sync,
}
