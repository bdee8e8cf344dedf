"""Fitting torch's threads to the cores that other processes leave.

Its threads wait for each other in every operation, so one that shares its core holds up all: beside a busy process, two
threads take three times as long as one.
"""

import os
import sys
import time

import psutil

# Longer than the bursts of a study's own driver, as a change of threads changes the rounding.
_SECONDS_BETWEEN_LOOKS = 2


class ThreadGovernor:
    """Call `adjust` often. It never gives torch more threads than it had at the first look."""

    def __init__(self) -> None:
        self._cores = sorted(os.sched_getaffinity(0))
        self._most = 0
        self._looked, self._unclaimed = time.monotonic(), self._unclaimed_seconds()

    def adjust(self) -> None:
        torch, seconds = sys.modules.get("torch"), time.monotonic() - self._looked
        if torch is None or seconds < _SECONDS_BETWEEN_LOOKS:
            return
        self._most = self._most or torch.get_num_threads()
        unclaimed = self._unclaimed_seconds()
        threads = min(self._most, max(1, round((unclaimed - self._unclaimed) / seconds + 0.1)))
        if threads != torch.get_num_threads():
            torch.set_num_threads(threads)
        self._looked, self._unclaimed = time.monotonic(), unclaimed

    def _unclaimed_seconds(self) -> float:
        """Those in which this process's cores were idle, or worked for it."""
        times = psutil.cpu_times(percpu=True)
        return time.process_time() + sum(times[core].idle + times[core].iowait for core in self._cores)
