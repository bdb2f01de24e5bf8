import argparse
import os
import shutil
import sys
import time
from dataclasses import replace
from pathlib import Path

from .page import rewrite
from .programs import BenchError, Programs
from .record import Record
from .sections import RUN_ONCE, SECTIONS
from .warm_memory import WarmMemory

ROOT = Path(__file__).resolve().parents[2]
TRIAL_DIR = ROOT / "build/bench-trial"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description="Measures, and rewrites docs/performance.md.")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--scale", type=float, default=1,
                        help="shrink every size by this factor, and write to build/bench-trial instead of docs")
    parser.add_argument("--repeat", type=int, default=3, help="runs to take the median of (default: 3)")
    parser.add_argument("--memory-dir", type=Path, default=Path("/dev/shm"), help="on tmpfs (default: /dev/shm)")
    parser.add_argument("--disk-dir", type=Path, default=ROOT / "build", help="on a disk (default: build)")
    parser.add_argument("--redraw", action="store_true", help="measure nothing; use the saved figures")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]!r}; choose from {', '.join(SECTIONS)}")
    if not 0 < arguments.scale <= 1 or arguments.repeat < 1:
        parser.error("--scale must be over 0 and at most 1, and --repeat at least 1")
    for folder in (arguments.memory_dir, arguments.disk_dir):
        if not folder.is_dir():
            parser.error(f"{folder} is not a folder")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    run = Programs(ROOT / "build/release/bin", arguments.memory_dir, arguments.disk_dir,
                   arguments.scale, arguments.repeat)
    page = ROOT / "docs/performance.md"
    if run.scale != 1:
        TRIAL_DIR.mkdir(exist_ok=True)
        page = Path(shutil.copy(page, TRIAL_DIR))
    figures_dir = page.parent / "figures"
    figures_dir.mkdir(exist_ok=True)
    saved = figures_dir / "figures.json"
    record = Record.load(saved)
    rewrite(page, record, figures_dir)

    failed = []
    memory = WarmMemory(run.scale)
    for name in [] if arguments.redraw else arguments.sections or SECTIONS:
        print(f"== {name}", flush=True)
        os.sync()  # What the build or the last section wrote would otherwise slow down this one's syncs.
        start = time.monotonic()
        own_run = replace(run, repeats=1 if name in RUN_ONCE else run.repeats)  # A copy knows of no peers yet.
        try:
            with memory.feeding():
                figures = SECTIONS[name](own_run)
        except BenchError as error:
            print(f"bench: {name}: {error}", file=sys.stderr)
            failed.append(name)
            continue
        if figures:
            record.add(name, figures, own_run)
            record.save(saved)
        for block in rewrite(page, record, figures_dir):
            print("\n".join(line for line in block.splitlines() if line.startswith("|")), end="\n\n")
        print(f"== {name} took {time.monotonic() - start:.0f} s", flush=True)
    print(f"{page.relative_to(ROOT)} is rewritten")
    if failed:
        raise BenchError(f"these sections failed, and keep their earlier figures: {', '.join(failed)}")
    return 0


try:
    sys.exit(main())
except (BenchError, OSError) as failure:
    sys.exit(f"bench: {failure}")
except KeyboardInterrupt:
    sys.exit("bench: interrupted; the finished sections are saved")
