"""The sections that run pmtree-disk. Their figures are named ROW/ENGINE, after the rows that it prints."""

import json
from typing import NamedTuple

from .programs import Figures, Programs, medians, prefixed


class Case(NamedTuple):
    label: str
    records: int
    value_bytes: int


CASES = [
    Case("2M of 100 B", 2_000_000, 100),
    Case("500k of 1 KiB", 500_000, 1 << 10),
    Case("40k of 16 KiB", 40_000, 16 << 10),
    Case("600 of 1 MiB", 600, 1 << 20),
]
ALL_ENGINES = "pmtree,lmdb,rocksdb"


def measure(run: Programs, phases: str, records: int, value_bytes: int = 100, seconds: float = 1,
            engines: str = ALL_ENGINES) -> Figures:
    def once() -> Figures:
        report = json.loads(run.output_of(
            "pmtree-disk", "--phase", phases, "--engine", engines, "--dir", str(run.disk_dir), "--json", "-",
            "--records", str(max(2, round(records * run.scale))), "--value-bytes", str(value_bytes),
            "--seconds", str(max(0.01, seconds * run.scale))))
        run.builds.update(report["builds"])
        run.warnings.update(report["warnings"])
        return {f"{result['row']}/{result['engine']}": result["value"] for result in report["results"]}

    return medians([once() for _ in range(run.repeats)])


def warm(run: Programs) -> Figures:
    figures: Figures = {}
    for case in CASES:
        figures |= prefixed(str(case.value_bytes), measure(run, "warm", case.records, case.value_bytes, seconds=0.5))
    return figures


def cold(run: Programs) -> Figures:
    return measure(run, "cold", 6_000_000)


def dram(run: Programs) -> Figures:
    return measure(run, "memory", 6_000_000, engines="pmtree")


def stalls(run: Programs) -> Figures:
    return (measure(run, "recovery,stalls", 2_000_000, seconds=4, engines="pmtree")
            | measure(run, "queue", 1_000_000, engines="pmtree"))


def one_record(run: Programs) -> Figures:
    return measure(run, "small", 1, seconds=0.5)
