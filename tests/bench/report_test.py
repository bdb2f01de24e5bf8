"""What the generated page says of its peers and of space. ctest sets PYTHONPATH and PMTREE_BIN_DIR."""

import json
import os
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from report import disk, release
from report.programs import BenchError, Programs
from report.record import Record
from report.sections import SECTIONS, thread_counts
from report.tables import TABLES, with_peers

PUBLISHED = Path(__file__).resolve().parents[2] / "docs/figures/figures.json"


class ReportTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.record = Record.load(PUBLISHED)

    def measure(self, section, **overrides):
        """Runs a tiny section, with `overrides` in the program's JSON, and saves and reloads the record."""
        output_of = Programs.output_of

        def edited(*arguments):
            return json.dumps(json.loads(output_of(*arguments)) | overrides)

        run = Programs(Path(os.environ["PMTREE_BIN_DIR"]), self.folder, self.folder, scale=1e-5, repeats=1)
        with mock.patch.object(Programs, "output_of", edited):
            self.record.add(section, SECTIONS[section](run), run)
        self.record.save(self.folder / "figures.json")
        self.record = Record.load(self.folder / "figures.json")

    def table(self, name):
        return with_peers(TABLES[name], self.record)

    def test_a_warning_stays_with_its_figures_until_they_are_measured_again(self):
        self.measure("deferred", builds={"rocksdb": "1.2.3, debug build"}, warnings=["It is slow."])
        self.assertTrue(self.table("deferred").endswith("|\n\nRocksDB 1.2.3, debug build.\n\n**Warning:** It is slow."))
        self.assertNotIn("Warning", self.table("sync"))

        self.measure("deferred", builds={"rocksdb": "1.2.3, release build"}, warnings=[])
        self.assertTrue(self.table("deferred").endswith("|\n\nRocksDB 1.2.3, release build."))

    def test_the_programs_own_verdict_reaches_the_table(self):
        self.measure("deferred")
        table = self.table("deferred")
        self.assertRegex(table, r"RocksDB [\d.]+, (debug|release) build\.")
        self.assertEqual("**Warning:** RocksDB is a debug build" in table, ", debug build." in table)

    def test_space_is_the_bytes_on_the_disk(self):
        self.measure("space")
        row = next(line for line in self.table("space").splitlines() if "8-byte keys" in line)
        data, pmtree = row.split(" | ")[2:4]
        self.assertEqual(data, "16.0")
        # The hundred records use a few pages, but even the smallest store's files take more than a mebibyte.
        self.assertGreater(100 * float(pmtree.split()[0].replace(",", "")), 2**20)

    def test_the_sweep_of_threads_reaches_every_core(self):
        self.assertEqual(thread_counts(1), [1, 2])
        self.assertEqual(thread_counts(112), [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 112])

    def test_a_disk_rate_is_judged_against_the_faster_peer(self):
        self.measure("disk")
        figures = self.record["disk"]
        figures |= {"100/put/pmtree": 260, "100/put/lmdb": 100, "100/put/rocksdb": 200}
        figures |= {"100/get/pmtree": 290, "100/get/lmdb": 200, "100/get/rocksdb": 100}
        self.assertIn("| put | 260/s | 100/s | 200/s | 1.30x | at least 1.3x | met |", self.table("disk"))
        self.assertIn("| get | 290/s | 200/s | 100/s | 1.45x | at least 1.5x | **missed** |", self.table("disk"))
        for name, rows_for_a_case in (("disk", 5), ("disk-space", 3), ("worst-puts", 2)):
            for case in disk.CASES:
                self.assertEqual(self.table(name).count(f"| {case.label} |"), rows_for_a_case)
        # Random bytes cannot take less room than they have.
        self.assertGreaterEqual(min(size for name, size in figures.items() if "/disk/" in name), 1)

    def test_the_other_disk_sections_judge_each_of_their_targets(self):
        for section in ("cold", "dram", "stalls", "one-record"):
            self.measure(section)
        for name, targets in {"cold": 5, "dram": 4, "writers": 1, "stalls": 5, "one-record": 3}.items():
            table = self.table(name)
            self.assertEqual(table.count("| met |") + table.count("| **missed** |"), targets, table)
        self.assertRegex(self.table("cold-passes"), r"`dump` \| [\d,.]+ MiB/s")

    def test_cold_figures_from_tmpfs_carry_a_warning(self):
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            run = Programs(Path(os.environ["PMTREE_BIN_DIR"]), self.folder, Path(folder), scale=1e-5, repeats=1)
            disk.measure(run, "cold-get", 1, engines="lmdb")
        self.assertEqual(run.warnings, {"The files stayed in the page cache, so the cold figures are warm."})

    def test_the_release_race_tells_a_slower_side_and_a_failed_one(self):
        run = Programs(Path(os.environ["PMTREE_BIN_DIR"]), self.folder, self.folder, scale=1e-5, repeats=1)
        other = self.folder / "pmtree-turns"
        other.write_text("#!/bin/sh\nwhile read -r line; do echo 1; done\n")  # It claims a nanosecond a turn.
        other.chmod(0o755)
        self.record.add("release", release.race(run, self.folder), run)
        self.assertEqual(self.table("release").count("**missed**"), len(release.CASES) * len(release.OPERATIONS))

        other.write_text("#!/bin/sh\nread -r line\nexit 3\n")
        with self.assertRaisesRegex(BenchError, "status 3"):
            release.race(run, self.folder)

    def test_published_figures_are_against_a_release_build(self):
        raced = {section: measured for section, measured in self.record.sections.items()
                 if any("rocksdb" in name for name in measured["figures"])}
        self.assertIn("deferred", raced)
        for section, measured in raced.items():
            self.assertRegex(measured["builds"]["rocksdb"], "release build$", section)


if __name__ == "__main__":
    unittest.main()
