"""What each section runs. One load feeds as many figures as it can, since loading takes most of the time."""

import os
from collections.abc import Callable

from . import disk, leveldb, readers, release, sharing, transactions
from .programs import Figures, Programs, medians, prefixed

MILLION = 1_000_000
RECORDS = 10 * MILLION
SKEWS = ("0", "0.5", "0.8", "0.9", "0.99")
DISK_RECORDS = "--keys string -p fieldlength=32"
ALL_STORES = "--engine pmtree,lmdb,rocksdb"
# Each case is a value's bytes and a number of records. pmtree's files grow in steps, so one number would not do.
SMALL_CASES = [(100, 100_000), (1000, 100_000)]
SPACE_CASES = [(size, records) for size in (100, 1000) for records in (100_000, 300_000, MILLION)]


def against_lmdb(flags: str) -> Callable[[Programs], Figures]:
    return lambda run: run.ycsb(f"--workload get,first-scan,scan --engine pmtree,lmdb {flags}", RECORDS, MILLION)


def integers(run: Programs) -> Figures:
    workloads = "--workload get,get-many,get-dependent,first-scan,scan,a"
    return run.ycsb(f"{workloads} --engine pmtree,lmdb,absl --keys int --sample-every 61", RECORDS, MILLION)


def one_core(run: Programs) -> Figures:
    """pmtree's background threads then take their time from the client."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        return run.ycsb("--workload get --engine pmtree,lmdb --keys int", RECORDS, MILLION)
    finally:
        os.sched_setaffinity(0, allowed)


def large_records(run: Programs) -> Figures:
    return run.ycsb("--workload a,c,e --engine pmtree,lmdb --keys string -p fieldlength=1000", MILLION, MILLION)


def thread_counts(cores: int) -> list[int]:
    """One and two, and then steps of at most a half up to every core."""
    steps = {count for power in range(1, cores.bit_length()) for count in (2**power, 3 * 2**power // 2)}
    return sorted({1, 2, cores} | {count for count in steps if count < cores})


def threads(run: Programs) -> Figures:
    flags = "--workload get,scan,a --engine pmtree --keys int --threads"
    return medians([prefixed(str(count), run.ycsb(f"{flags} {count}", RECORDS, max(count, 2) * MILLION, repeats=1))
                    for _ in range(run.repeats) for count in thread_counts(len(os.sched_getaffinity(0)))])


def sizes(run: Programs) -> Figures:
    flags = "--workload get,get-dependent,scan,a --engine pmtree --keys int"
    return (prefixed("1M", run.ycsb(flags, MILLION, MILLION))
            | prefixed("64M", run.ycsb(flags, 64 * MILLION, MILLION, repeats=1)))


def skew(run: Programs) -> Figures:
    flags = "--workload c,a --engine pmtree --keys int --threads 2 -p zipfianconstant="
    return medians([prefixed(constant, run.ycsb(flags + constant, 2 * MILLION, 2 * MILLION, repeats=1))
                    for _ in range(run.repeats) for constant in SKEWS])


def deferred(run: Programs) -> Figures:
    return run.ycsb(f"--workload a --engine pmtree,rocksdb {DISK_RECORDS}", 2 * MILLION, 2 * MILLION, "deferred")


def small_stores(run: Programs) -> Figures:
    figures: Figures = {}
    for size, records in SMALL_CASES:
        flags = f"--workload get,scan,a {ALL_STORES} --keys string -p fieldlength={size}"
        figures |= prefixed(str(size), run.ycsb(flags, records, 200_000, "deferred"))
    return figures


def space(run: Programs) -> Figures:
    figures: Figures = {}
    for keys in ("int", "string"):
        figures |= prefixed(keys, run.ycsb(f"--workload get --engine pmtree,lmdb --keys {keys}", RECORDS, 0))
    for size, records in SPACE_CASES:
        flags = f"--workload get {ALL_STORES} --keys string -p fieldlength={size}"
        figures |= prefixed(f"{size}/{records}", run.ycsb(flags, records, 0, "deferred"))
    return {name: value for name, value in figures.items() if name.endswith(("/disk", "/data", "/bytes"))}


def sync(run: Programs) -> Figures:
    flags = f"--workload a --engine pmtree,rocksdb,lmdb {DISK_RECORDS} --threads"
    return (prefixed("1", run.ycsb(f"{flags} 1", 4000, 4000, "sync"))
            | prefixed("16", run.ycsb(f"{flags} 16", 12_000, 12_000, "sync")))


def rtree(run: Programs) -> Figures:
    """Only prints: docs/rtree.md holds these figures."""
    print(run.output_of(
        "pmtree-rtree-bench", "--memory-dir", str(run.memory_dir), "--disk-dir", str(run.disk_dir),
        "--rounds", str(run.repeats), "--boxes", str(run.scaled(500_000)),
        "--query-hits", str(run.scaled(5 * MILLION)), "--synced-inserts", str(run.scaled(2000))))
    return {}


# They take medians of their own, need a process to themselves, or measure no time.
RUN_ONCE = frozenset({"reopen", "grow", "buffered-gets", "space"})

# In the order in which they run: the headline figures first.
SECTIONS: dict[str, Callable[[Programs], Figures]] = {
    "int": integers,
    "string": against_lmdb("--keys string"),
    "records": large_records,
    "disk": disk.warm,
    "cold": disk.cold,
    "dram": disk.dram,
    "stalls": disk.stalls,
    "one-record": disk.one_record,
    "transfers": transactions.transfers,
    "snapshots": transactions.snapshots,
    "verification": lambda run: readers.measure(run, "verification"),
    "readers": lambda run: readers.measure(run, "processes"),
    "leveldb": leveldb.measure,
    "deferred": deferred,
    "sync": sync,
    "space": space,
    "threads": threads,
    "sharing": sharing.measure,
    "reopen": lambda run: run.micro("reopen"),
    "release": lambda run: release.race(run, release.build_release()),
    "indexes": lambda run: run.micro("indexes"),
    "grow": lambda run: run.micro("grow"),
    "bulk": lambda run: run.micro("load"),
    "buffered-gets": lambda run: run.micro("buffered gets"),
    "ascending": against_lmdb("--keys int -p insertorder=ordered"),
    "prefixes": against_lmdb("--keys string -p keyprefix=https://example.org/catalog/items/"),
    "micro": lambda run: run.micro("node|simd|raw|mode|allocator|art") | run.micro("traffic", repeats=1),
    "buffer": lambda run: run.micro("buffer") | run.micro("buffer traffic", repeats=1),
    "factors": lambda run: run.micro("factor"),
    "small-stores": small_stores,
    "one-core": one_core,
    "sizes": sizes,
    "skew": skew,
    "rtree": rtree,
}
