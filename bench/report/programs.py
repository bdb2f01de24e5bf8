"""Runs the benchmark programs, and flattens what they report into named figures."""

import json
import statistics
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path

Figures = dict[str, float]


class BenchError(Exception):
    """A failure that needs no traceback."""


def medians(runs: list[Figures]) -> Figures:
    samples: defaultdict[str, list[float]] = defaultdict(list)
    for run in runs:
        for name, value in run.items():
            samples[name].append(value)
    return {name: statistics.median(values) for name, values in samples.items()}


def prefixed(prefix: str, figures: Figures) -> Figures:
    return {f"{prefix}/{name}": value for name, value in figures.items()}


@dataclass(frozen=True)
class Programs:
    bin_dir: Path
    memory_dir: Path
    disk_dir: Path
    scale: float
    repeats: int
    # What the races so far have said of their peers: each one's build, by engine, and any warnings.
    builds: dict[str, str] = field(default_factory=dict, init=False)
    warnings: set[str] = field(default_factory=set, init=False)

    def scaled(self, count: int) -> int:
        return max(100, round(count * self.scale))

    def output_of(self, program: str, *arguments: str) -> str:
        done = subprocess.run([self.bin_dir / program, *arguments], stdout=subprocess.PIPE, text=True, check=False)
        if done.returncode != 0:
            errors = [line.strip() for line in done.stdout.splitlines() if '"error_message"' in line]
            raise BenchError(" ".join([f"{program} ended with status {done.returncode}", *errors]))
        return done.stdout

    def ycsb(self, flags: str, records: int, operations: int, durability: str = "adr", repeats: int = 0) -> Figures:
        """Gives PHASE/ENGINE in operations a second, and the load's latencies and sizes under Load/ENGINE/."""
        report = json.loads(self.output_of(
            "pmtree-ycsb", *flags.split(), "--durability", durability, "--json", "-",
            "--dir", str(self.memory_dir if durability == "adr" else self.disk_dir),
            "--repeat", str(repeats or self.repeats),
            "-p", f"recordcount={self.scaled(records)}", "-p", f"operationcount={self.scaled(operations)}"))
        self.builds.update(report["builds"])
        self.warnings.update(report["warnings"])
        figures: Figures = {}
        for result in report["results"]:
            name = f"{result['phase']}/{result['engine']}"
            figures[name] = result["ops_per_second"]
            if result["phase"] == "Load":
                figures[f"{name}/bytes"] = result["bytes_per_record"]
                figures |= {f"{name}/{what}": result[f"{what}_bytes"] / result["records"] for what in ("disk", "data")}
                figures |= {f"{name}/{rank}": result["latency_ns"][rank] for rank in ("p50", "p99", "p99.99")}
        return figures

    def micro(self, families: str, repeats: int = 0) -> Figures:
        """Gives NAME in nanoseconds an iteration, and NAME/COUNTER, in the order of registration."""
        report = json.loads(self.output_of(
            "pmtree-micro", f"--benchmark_filter=^({families})/", "--benchmark_format=json",
            f"--benchmark_repetitions={repeats or self.repeats}", "--benchmark_enable_random_interleaving=true",
            f"--scale={self.scale}", f"--memory-dir={self.memory_dir}", f"--disk-dir={self.disk_dir}"))
        runs: list[Figures] = []
        for result in sorted(report["benchmarks"], key=itemgetter("family_index")):
            if result["run_type"] == "iteration":
                name = result["name"].partition("/iterations:")[0]
                fields = list(result)
                counters = {each: result[each] for each in fields[fields.index("time_unit") + 1:]}
                runs.append({name: result["real_time"]} | prefixed(name, counters))
        return medians(runs)
