"""What the generated page says, and that the published one is up to date. ctest sets PYTHONPATH and PMTREE_BIN_DIR."""

import json
import os
import re
import tempfile
import time
import unittest
from datetime import date
from pathlib import Path
from unittest import mock

from report import disk, release, warm_memory
from report.markdown import speed_up
from report.programs import BenchError, Programs
from report.record import Record
from report.sections import SECTIONS, thread_counts
from report.tables import TABLES, with_peers

PUBLISHED = Path(__file__).resolve().parents[2] / "docs/figures/figures.json"


class ReportTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.record = Record.load(PUBLISHED)

    def measure(self, section: str, **overrides: object) -> None:
        """Runs a tiny section, with `overrides` in the program's JSON, and saves and reloads the record."""
        output_of = Programs.output_of

        def edited(run: Programs, program: str, *arguments: str) -> str:
            return json.dumps(json.loads(output_of(run, program, *arguments)) | overrides)

        run = Programs(Path(os.environ["PMTREE_BIN_DIR"]), self.folder, self.folder, scale=1e-5, repeats=1)
        with mock.patch.object(Programs, "output_of", edited):
            self.record.add(section, SECTIONS[section](run), run)
        self.record.save(self.folder / "figures.json")
        self.record = Record.load(self.folder / "figures.json")

    def table(self, name: str) -> str:
        return with_peers(TABLES[name], self.record)

    def test_a_warning_stays_with_its_figures_until_they_are_measured_again(self) -> None:
        self.measure("deferred", builds={"rocksdb": "1.2.3, debug build"}, warnings=["It is slow."])
        self.assertTrue(self.table("deferred").endswith("|\n\nRocksDB 1.2.3, debug build.\n\n**Warning:** It is slow."))
        self.assertNotIn("Warning", self.table("sync"))

        self.measure("deferred", builds={"rocksdb": "1.2.3, release build"}, warnings=[])
        self.assertTrue(self.table("deferred").endswith("|\n\nRocksDB 1.2.3, release build."))

    def test_the_programs_own_verdict_reaches_the_table(self) -> None:
        self.measure("deferred")
        table = self.table("deferred")
        self.assertRegex(table, r"RocksDB [\d.]+, (debug|release) build\.")
        self.assertEqual("**Warning:** RocksDB is a debug build" in table, ", debug build." in table)

    def test_space_is_the_bytes_on_the_disk(self) -> None:
        self.measure("space")
        row = next(line for line in self.table("space").splitlines() if "8-byte keys" in line)
        data, pmtree = row.split(" | ")[2:4]
        self.assertEqual(data, "16.0")
        # The hundred records use a few pages, but even the smallest store's files take more than a mebibyte.
        self.assertGreater(100 * float(pmtree.split()[0].replace(",", "")), 2**20)

    def test_the_sweep_of_threads_reaches_every_core(self) -> None:
        self.assertEqual(thread_counts(1), [1, 2])
        self.assertEqual(thread_counts(112), [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 112])

    def test_a_disk_rate_is_compared_with_the_faster_peer(self) -> None:
        self.measure("disk")
        figures = self.record["disk"]
        figures |= {"100/put/pmtree": 260, "100/put/lmdb": 100, "100/put/rocksdb": 200}
        figures |= {"100/get/pmtree": 190, "100/get/lmdb": 200, "100/get/rocksdb": 100}
        self.assertIn("| put | 260/s | 100/s | 200/s | 1.30x |", self.table("disk"))
        self.assertIn("| get | 190/s | 200/s | 100/s | **0.95x** |", self.table("disk"))
        for name, rows_for_a_case in (("disk", 5), ("disk-space", 3), ("worst-puts", 2)):
            for case in disk.CASES:
                self.assertEqual(self.table(name).count(f"| {case.label} |"), rows_for_a_case)
        # Random bytes cannot take less room than they have.
        self.assertGreaterEqual(min(size for name, size in figures.items() if "/disk/" in name), 1)

    def test_only_a_loss_that_shows_is_bold(self) -> None:
        self.assertEqual([speed_up(ours, 1000) for ours in (994, 996, 10_000)], ["**0.99x**", "1.00x", "10.00x"])

    def test_the_other_disk_sections_fill_their_tables(self) -> None:
        for section in ("cold", "dram", "stalls", "one-record"):
            self.measure(section)
        rows_of_figures = {"cold": 6, "cold-passes": 5, "dram": 4, "writers": 1, "stalls": 7, "one-record": 4}
        for name, count in rows_of_figures.items():
            rows = self.table(name).partition("---|\n")[2]
            self.assertEqual(len(re.findall(r"^\|[^|]+\| -?\d", rows, re.MULTILINE)), count, rows)
        self.assertRegex(self.table("cold-passes"), r"`dump` \| [\d,.]+ MiB/s")

    def test_cold_figures_from_tmpfs_carry_a_warning(self) -> None:
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            run = Programs(Path(os.environ["PMTREE_BIN_DIR"]), self.folder, Path(folder), scale=1e-5, repeats=1)
            disk.measure(run, "cold-get", 1, engines="lmdb")
        self.assertEqual(run.warnings, {"The files stayed in the page cache, so the cold figures are warm."})

    def test_the_release_race_tells_a_slower_side_and_a_failed_one(self) -> None:
        run = Programs(Path(os.environ["PMTREE_BIN_DIR"]), self.folder, self.folder, scale=1e-5, repeats=1)
        other = self.folder / "pmtree-turns"
        other.write_text("#!/bin/sh\nwhile read -r line; do echo 1; done\n")  # It claims a nanosecond a turn.
        other.chmod(0o755)
        self.record.add("release", release.race(run, self.folder), run)
        self.assertEqual(self.table("release").count("| **0."), sum(len(case.operations) for case in release.CASES))

        other.write_text("#!/bin/sh\nread -r line\nexit 3\n")
        with self.assertRaisesRegex(BenchError, "status 3"):
            release.race(run, self.folder)

    def test_a_section_is_listed_under_the_day_on_which_it_was_measured(self) -> None:
        self.record.sections["one-record"]["date"] = "2001-02-03"
        self.assertRegex(self.table("machines"), r"\| 2001-02-03 \| \d+ \| one-record \|")
        before = date.today()
        self.measure("one-record")
        self.assertNotIn("2001-02-03", self.table("machines"))
        self.assertRegex(self.table("machines"), rf"\| ({before}|{date.today()}) \| 1 \| [^|]*one-record")

    def test_the_published_page_has_the_published_figures(self) -> None:
        page = (PUBLISHED.parents[1] / "performance.md").read_text(encoding="utf-8")
        for name in TABLES:
            block = f"<!-- table {name} -->\n\n{self.table(name)}\n"
            self.assertTrue(block in page, f"{name} is out of date: run ./dev bench --redraw")

    def test_published_figures_are_against_a_release_build(self) -> None:
        raced = {section: measured for section, measured in self.record.sections.items()
                 if any("rocksdb" in name for name in measured["figures"])}
        self.assertIn("deferred", raced)
        for section, measured in raced.items():
            self.assertRegex(measured["builds"]["rocksdb"], "release build$", section)

    def test_warm_memory_is_freed_as_others_take_some_and_taken_back_afterwards(self) -> None:
        def resident_mib() -> int:
            pages = int(Path("/proc/self/statm").read_text(encoding="ascii").split()[1])
            return pages * os.sysconf("SC_PAGESIZE") >> 20

        def comes_to(mib: int) -> bool:
            deadline = time.monotonic() + 30
            while abs(resident_mib() - before - mib) > 4 and time.monotonic() < deadline:
                time.sleep(0.01)
            return time.monotonic() < deadline

        before = resident_mib()
        taken = 0
        with (mock.patch.object(warm_memory, "free_bytes", lambda: (4096 - taken - resident_mib()) << 20),
              warm_memory.WarmMemory(1 / 48).feeding()):
            self.assertTrue(comes_to(64))
            taken = 32
            self.assertTrue(comes_to(32))
            taken = 0
            self.assertTrue(comes_to(64))


if __name__ == "__main__":
    unittest.main()
