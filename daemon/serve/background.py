"""Threads that run alongside the event loop."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def in_background(*tasks: Callable[[threading.Event], None]) -> Iterator[None]:
    """Run each task in a thread. On exit, set the event that they were given and join them."""
    stop = threading.Event()
    threads = [threading.Thread(target=task, args=(stop,)) for task in tasks]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
