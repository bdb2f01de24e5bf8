"""Evens out, in part, what memory costs the benchmarks that take turns.

A virtual machine may hand pages that have been free for two seconds back to its host, and the next touch of one then
costs fifty times as much. An engine would be fast if it followed another's deleted store, and slow otherwise. So this
process holds memory, and frees it as fast as others take some. Linux gives out the pages that were freed last.
"""

import mmap
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

HUGE_PAGE = 2 << 20
MOST_BYTES = 3 << 30
POLL_SECONDS = 0.01


def free_bytes() -> int:
    return os.sysconf("SC_AVPHYS_PAGES") * mmap.PAGESIZE


class WarmMemory:
    def __init__(self, scale: float = 1) -> None:
        self._size = max(min(round(MOST_BYTES * scale), free_bytes() // 4) // HUGE_PAGE, 1) * HUGE_PAGE
        self._memory = mmap.mmap(-1, self._size, flags=mmap.MAP_PRIVATE)
        self._memory.madvise(mmap.MADV_HUGEPAGE)
        self._held = 0

    def _hold(self, wanted: float) -> None:
        held = min(max(round(wanted / HUGE_PAGE) * HUGE_PAGE, 0), self._size)
        if held < self._held:
            self._memory.madvise(mmap.MADV_DONTNEED, held, self._held - held)
        elif held > self._held:
            self._memory[self._held:held:mmap.PAGESIZE] = bytes((held - self._held) // mmap.PAGESIZE)
        self._held = held

    def _spare(self) -> int:
        return free_bytes() + self._held

    def _feed(self, stop: threading.Event, most: int) -> None:
        last = most
        lead = 0.0  # What is freed ahead of need.
        while not stop.wait(POLL_SECONDS):
            now = self._spare()
            lead = max(3 * (last - now), 0.95 * lead)
            most, last = max(most, now), now
            self._hold(self._size - (most - now) - lead)

    @contextmanager
    def feeding(self) -> Iterator[None]:
        self._hold(self._size)
        stop = threading.Event()
        feeder = threading.Thread(target=self._feed, args=(stop, self._spare()))
        feeder.start()
        try:
            yield
        finally:
            stop.set()
            feeder.join()
