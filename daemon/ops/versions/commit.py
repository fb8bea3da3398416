"""Recording work that started from the live version, which may have changed meanwhile.

An operator's change of the live version wins over the work. If only increments came in between, the
work is applied again on top of them.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cueline.daemon.ops.project import Project
from cueline.daemon.ops.versions.drafts import Drafter
from cueline.store.manifest import Manifest
from cueline.store.records import Live, Provenance


class Commit:
    """Create it when the work begins. The daemon gives the token of its `lease`."""

    def __init__(
        self, project: Project, lease: str | None = None, drafter: Drafter | None = None
    ) -> None:
        self._store, self._lease = project.store, lease
        if lease is None:  # The work writes blobs long before its transaction checks this.
            self._store.ownership.check()
        self._drafter, self._began = drafter or Drafter(project), time.monotonic()
        self.live = self._store.versions.live()
        self.frontier = self._store.versions.frontier(self.live.version)

    @contextmanager
    def transaction(self) -> Iterator[Live]:
        """Yields the live pointer. It raises if the lease is lost or an operator has intervened."""
        with self._store.transaction(patient=self._lease is None):
            if self._lease:
                self._store.control.renew(self._lease)
            self._store.versions.require_only_increments(self.live.id)
            yield self._store.versions.live()

    @contextmanager
    def recording(
        self, applied_to: Callable[[Manifest], Manifest], provenance: Provenance
    ) -> Iterator[tuple[int, Live]]:
        """A transaction in which the version has been added. Yields its number too."""
        versions = self._store.versions
        draft = self._drafter.draft(applied_to(self.frontier), provenance, self._began)
        with self.transaction() as live:
            if live != self.live:  # The daemon now waits, so this cannot lose the race again.
                manifest = applied_to(versions.frontier(live.version))
                draft = self._drafter.draft(manifest, provenance, self._began)
            yield versions.add(draft, live.version), live
