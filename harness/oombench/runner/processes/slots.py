"""How many cells the host runs side by side."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from oombench.sizes import GiB

_HOST_BYTES_A_PROCESS = 4 * GiB


def host_slots() -> int:
    by_memory = psutil.virtual_memory().available // _HOST_BYTES_A_PROCESS
    return max(1, min(len(os.sched_getaffinity(0)), by_memory))


class Slots:
    """A cell takes one for each of its processes, or all if there are fewer."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._free = threading.Semaphore(count)
        self._queue = threading.Lock()  # two cells that each held a part would wait for ever

    @contextmanager
    def taken(self, processes: int) -> Iterator[None]:
        wanted = min(processes, self.count)
        with self._queue:
            for _ in range(wanted):
                self._free.acquire()
        try:
            yield
        finally:
            self._free.release(wanted)
