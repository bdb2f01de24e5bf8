"""The section that runs pmtree-sharing, and its table."""

import json
import subprocess

from .markdown import table
from .programs import BenchError, Figures, Programs, medians
from .record import Record


def measure(run: Programs) -> Figures:
    build = subprocess.run(["cmake", "--build", run.bin_dir.parent, "--target", "pmtree-sharing"],
                           capture_output=True, text=True, check=False)
    if build.returncode != 0:
        raise BenchError(f"cannot build pmtree-sharing, which needs GCC: {build.stdout}{build.stderr}")
    flags = ["--dir", str(run.memory_dir), "--records", str(run.scaled(1_000_000))]
    return medians([json.loads(run.output_of("pmtree-sharing", *flags)) for _ in range(run.repeats)])


def sharing_table(record: Record) -> str:
    rows = []
    for records, label in (("int", "8-byte keys"), ("string", "String keys"), ("1 KB", "1 KB values"),
                           ("buffered", "8-byte keys, with the write buffer")):
        for operation in ("insert", "update", "get", "read", "scan"):
            *counts, serial = (record["sharing"][f"{records}/{operation}/{what}"]
                               for what in ("locks", "writes", "hottest", "serial"))
            rows.append([label, operation, *(f"{count:.3f}" for count in counts), f"{serial:.1%}"])
    return table(["Records", "Operation", "Shared locks", "Writes to shared lines", "To the hottest", "Serial work"],
                 rows)
