"""The signal handling, priority and lifetime of child processes."""

import multiprocessing
import os
import signal
import threading
from multiprocessing.context import SpawnContext, SpawnProcess

_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM
"""A terminal or service manager signals the whole group; the parent decides what follows."""


class Child(SpawnProcess):
    """It inherits a mask that holds the stop signals back until it calls `become_child`."""

    def start(self) -> None:
        before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        try:
            super().start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


class Children(SpawnContext):
    Process = Child


def become_child(niceness: int) -> None:
    for stop_signal in _STOP_SIGNALS:
        signal.signal(stop_signal, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    os.nice(niceness)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
