"""Races this checkout against the last release, which it builds from git's history."""

import statistics
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from .markdown import duration, ratio, speed_up, table
from .programs import BenchError, Figures, Programs
from .record import Record

RELEASE = "e5107c3"
ROOT = Path(__file__).resolve().parents[2]
TURNS = 40


class Case(NamedTuple):
    keys: str
    durability: str
    records: int
    operations: tuple[str, ...] = ("insert", "get", "scan", "update", "batch", "erase")


CASES = [Case("int", "adr", 2_000_000), Case("string", "adr", 1_000_000), Case("string", "deferred", 1_000_000),
         Case("box", "adr", 500_000, ("insert", "window", "nearest", "erase"))]


def build_release() -> Path:
    folder = ROOT / "build" / f"release-{RELEASE}"
    folder.mkdir(exist_ok=True)
    commands: list[list[str | Path]] = [
        ["git", "-C", ROOT, "archive", "--prefix=source/", "--output", folder / "source.tar", RELEASE],
        ["tar", "-xf", "source.tar"],
        ["cmake", "-S", ROOT / "bench/release", "-B", ".", "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Release",
         f"-DPMTREE_SOURCE={folder / 'source'}"],
        ["cmake", "--build", "."],
    ]
    for command in commands:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise BenchError(f"cannot build the release {RELEASE}: {done.stdout}{done.stderr}")
    return folder / "bin"


def take_turn(side: "subprocess.Popen[str]", operation: str, count: int) -> int:
    """Returns the nanoseconds."""
    assert side.stdin and side.stdout
    print(operation, count, file=side.stdin, flush=True)
    if not (answer := side.stdout.readline()):
        raise BenchError(f"pmtree-turns ended with status {side.wait()}")
    return int(answer)


def one_round(run: Programs, bin_dirs: dict[str, Path], case: Case) -> Iterator[tuple[str, dict[str, float]]]:
    """Gives each operation with each side's nanoseconds for a key, on new stores."""
    count = run.scaled(case.records // TURNS)
    parent = run.memory_dir if case.durability == "adr" else run.disk_dir
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pmtree-", dir=parent)))
        sides = {name: stack.enter_context(subprocess.Popen(
            [bin_dir / "pmtree-turns", folder / name, case.keys, case.durability],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)) for name, bin_dir in bin_dirs.items()}
        order = list(sides)
        for operation in case.operations:
            times = dict.fromkeys(sides, 0.0)
            for _ in range(TURNS):
                for name in order:
                    times[name] += take_turn(sides[name], operation, count) / (count * TURNS)
                order.reverse()
            yield operation, times
    if any(side.returncode != 0 for side in sides.values()):
        raise BenchError("pmtree-turns failed as it closed its store")


def race(run: Programs, released_bin_dir: Path) -> Figures:
    """Gives KEYS/DURABILITY/OPERATION/ with now, released, and the median, least and greatest ratio of their rates."""
    sides = [("now", run.bin_dir), ("released", released_bin_dir)]
    rounds: defaultdict[str, list[dict[str, float]]] = defaultdict(list)
    for _ in range(run.repeats):
        for case in CASES:
            for operation, times in one_round(run, dict(sides), case):
                rounds[f"{case.keys}/{case.durability}/{operation}"].append(times)
        sides.reverse()
    figures: Figures = {}
    for name, results in rounds.items():
        ratios = [times["released"] / times["now"] for times in results]
        figures |= {f"{name}/{side}": statistics.median(times[side] for times in results) for side, _ in sides}
        figures |= {f"{name}/ratio": statistics.median(ratios), f"{name}/least": min(ratios),
                    f"{name}/greatest": max(ratios)}
    return figures


def release_table(record: Record) -> str:
    rows = []
    for keys, durability, _, operations in CASES:
        for operation in operations:
            now, released, median, least, greatest = (record["release"][f"{keys}/{durability}/{operation}/{what}"]
                                                      for what in ("now", "released", "ratio", "least", "greatest"))
            rows.append([f"{keys}, `{durability}`", operation, duration(now), duration(released),
                         f"{ratio(least, 1)} to {ratio(greatest, 1)}", speed_up(median, 1)])
    return table(["Keys", "Operation", "Now", "1.0", "Rounds", "Speed-up"], rows)
