"""Threads that run alongside the event loop."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context


@contextmanager
def in_background(
    *tasks: Callable[[threading.Event], None], patience: float | None = None
) -> Iterator[None]:
    """Run each task in a thread. On exit, set the event that they were given and join them.

    With `patience`, a thread that takes more seconds than that to end is left behind.
    """
    stop, may_be_left = threading.Event(), patience is not None
    threads = [
        threading.Thread(target=task, args=(stop,), daemon=may_be_left, context=copy_context())
        for task in tasks
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join(patience)
