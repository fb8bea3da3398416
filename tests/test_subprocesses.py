import os
import signal

from cueline.daemon.subprocess_setup import Child, become_child


def test_a_child_outlives_a_stop_signal_that_comes_while_it_starts():
    child = Child(target=become_child, args=(0,))
    child.start()
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        os.kill(child.pid, stop_signal)
    child.join()
    assert child.exitcode == 0
    assert not signal.pthread_sigmask(signal.SIG_BLOCK, ())
