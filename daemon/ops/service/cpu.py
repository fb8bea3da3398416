"""How training uses the cores."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from threadpoolctl import threadpool_limits

from cueline.daemon.threads import limit_tensorflow


def leave_a_core(pid: int, leave: bool) -> None:
    """Confine every thread of a process to all of our cores but one, or give it all again.

    A lower priority is not enough for requests: Linux lets a running thread finish its turn, which
    takes ten times as long as one of them.
    """
    if sys.platform != "linux":
        return
    cores = sorted(os.sched_getaffinity(0))
    with suppress(OSError):  # It may just have ended.
        for thread in Path(f"/proc/{pid}/task").iterdir():
            os.sched_setaffinity(int(thread.name), cores[leave:] or cores)


def plan_threads(cores: int) -> None:
    """Call it before TensorFlow is imported. `cores` is the daemon's count, as the worker may be
    confined to fewer just now."""
    import scipy.linalg  # noqa: F401  # Only the thread pools that are loaded can be limited.

    threadpool_limits(1)  # NumPy's idle threads spin, on cores that TensorFlow needs.
    limit_tensorflow(cores)
