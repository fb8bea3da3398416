"""Recording a version that took long to make, while the daemon may have gone on."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cueline.daemon.ops.project import Project
from cueline.daemon.ops.versions.drafts import Drafter
from cueline.store.manifest import Manifest
from cueline.store.records import Live, Provenance


class Commit:
    """Make it when the work begins."""

    def __init__(self, project: Project) -> None:
        project.store.ownership.check()  # The work writes blobs long before its transaction.
        self._project, self._versions = project, project.store.versions
        self._began, self._live = time.monotonic(), self._versions.live()
        self.frontier = self._versions.frontier(self._live.version)

    @contextmanager
    def recording(
        self, applied_to: Callable[[Manifest], Manifest], provenance: Provenance
    ) -> Iterator[tuple[int, Live]]:
        """A transaction in which the version has been added, with its number and the live move."""
        versions, drafter = self._versions, Drafter(self._project)
        draft = drafter.draft(applied_to(self.frontier), provenance, self._began)
        with self._project.store.transaction(patient=True):
            if (now := versions.live()) != self._live:
                # The daemon now waits, so that this cannot lose the race again.
                versions.require_only_increments(self._live.id)
                manifest = applied_to(versions.frontier(now.version))
                draft = drafter.draft(manifest, provenance, self._began)
            yield versions.add(draft, now.version), now
