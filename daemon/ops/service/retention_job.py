"""What the trainer does for the store between increments."""

import time

from cueline.daemon.ops.project import Project
from cueline.daemon.ops.storage import gc

_HOUR = 3_600
_GROWTH = 0.05
_SHARE_OF_TIME = 0.02
"""Measuring the store takes longer as it grows, so it is then done less often."""


class RetentionJob:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._policy = project.settings.retention
        limits = (self._policy.samples_gib, self._policy.budget_gib)
        self._step = _GROWTH * gc.GIB * min((gib for gib in limits if gib is not None), default=1)
        self._next_look = self._next_time = self._next_size = 0.0

    def apply_policy(self) -> None:
        """Every hour, and sooner if the store has grown by a good part of a limit."""
        store, began = self._project.store, time.monotonic()
        if began < self._next_look:
            return
        size = store.size()
        self._next_look = began + (time.monotonic() - began) / _SHARE_OF_TIME
        if began >= self._next_time or size > self._next_size:
            # Set first, so that a failure here does not also stop every increment.
            self._next_time, self._next_size = began + _HOUR, size + self._step
            if gc.is_needed(store, self._policy):
                left = gc.collect(self._project, self._policy)["size_bytes"]
                self._next_size = left + self._step
