"""Work that goes on beside the event loop."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def in_background(*works: Callable[[threading.Event], None]) -> Iterator[None]:
    """Each runs in a thread until its event is set. Leaving sets that, and waits for them."""
    stop = threading.Event()
    threads = [threading.Thread(target=work, args=(stop,)) for work in works]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
