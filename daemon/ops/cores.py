"""Keeping training off one core while requests come. A lower priority is not enough: Linux lets a
running thread finish its turn, which takes ten times as long as a request."""

import os
import sys
from contextlib import suppress
from pathlib import Path


def leave_a_core(pid: int, leave: bool) -> None:
    """Confine every thread of a process to all of our cores but one, or give it all again."""
    if sys.platform != "linux":
        return
    cores = sorted(os.sched_getaffinity(0))
    with suppress(OSError):  # It may just have ended.
        for thread in Path(f"/proc/{pid}/task").iterdir():
            os.sched_setaffinity(int(thread.name), cores[leave:] or cores)


def plan_for_all_cores() -> None:
    """TensorFlow sizes its pools once, and might otherwise do so while a core is left free."""
    if sys.platform == "linux":
        for pool in ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"):
            os.environ.setdefault(pool, str(len(os.sched_getaffinity(os.getppid()))))
