"""The current figures, and when and where each section's were measured."""

import json
import os
import platform
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TypedDict

from .programs import BenchError, Figures, Programs


class Peers(TypedDict, total=False):
    builds: dict[str, str]
    warnings: list[str]


class Measured(Peers):
    date: str
    machine: str
    repeats: int
    figures: Figures


class NotMeasured(Exception):
    """Its argument names a section that has not been run."""


def first_line(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.partition("\n")[0]


def describe_machine(run: Programs) -> str:
    cpus = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", cpus, re.MULTILINE)
    cache = (run.bin_dir.parent / "CMakeCache.txt").read_text()
    compiler = re.search(r"^CMAKE_CXX_COMPILER:\w+=(.*)", cache, re.MULTILINE)
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    memory, disk = (first_line("findmnt", "-no", "FSTYPE", "-T", folder) for folder in (run.memory_dir, run.disk_dir))
    return "; ".join([
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores"
        + (" of a virtual machine" if " hypervisor" in cpus else ""),
        f"{memory_gib:.0f} GiB",
        "Linux " + ".".join(platform.release().split(".")[:2]),
        first_line(compiler[1], "--version") if compiler else "unknown compiler",
        f"memory stores on {memory}, disk stores on {disk}",
    ])


def replace_file(path: Path, text: str) -> None:
    """An interruption leaves the old text or the new."""
    draft = path.with_name(path.name + ".new")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


@dataclass
class Record:
    sections: dict[str, Measured]
    consulted: set[str] = field(default_factory=set)  # The sections whose figures have been asked for.

    @staticmethod
    def load(path: Path) -> "Record":
        try:
            return Record(json.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {})
        except ValueError as error:
            raise BenchError(f"{path}: {error}") from error

    def save(self, path: Path) -> None:
        lines = [f"{json.dumps(name)}: {json.dumps(measured)}" for name, measured in sorted(self.sections.items())]
        replace_file(path, "{\n" + ",\n".join(lines) + "\n}\n")

    def add(self, section: str, figures: Figures, run: Programs) -> None:
        rounded = {name: float(f"{value:.5g}") for name, value in figures.items()}
        self.sections[section] = {
            "date": date.today().isoformat(), "machine": describe_machine(run), "repeats": run.repeats,
            "builds": run.builds, "warnings": sorted(run.warnings), "figures": rounded}

    def __getitem__(self, section: str) -> Figures:
        if section not in self.sections:
            raise NotMeasured(section)
        self.consulted.add(section)
        return self.sections[section]["figures"]


Table = Callable[[Record], str]
