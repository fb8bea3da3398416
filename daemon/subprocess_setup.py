"""The signal handling, priority and lifetime of child processes."""

import multiprocessing
import os
import signal
import threading


def become_child(niceness: int) -> None:
    # A terminal or service manager signals the whole group; the parent decides what follows.
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.SIG_IGN)
    os.nice(niceness)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
