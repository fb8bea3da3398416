"""The roots for garbage collection: the blobs that rows still point to."""

import math
from collections import Counter
from collections.abc import Collection

from cueline.store.blobs import key_of
from cueline.store.errors import DamagedError
from cueline.store.store import Store


class Roots:
    """`counts` says how many versions and chunks need each blob."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.counts: Counter[str] = Counter()
        self.unreadable: list[int] = []
        """The versions whose manifest is damaged, so that their blobs are not counted."""
        self._last_version = self._last_chunk = 0
        self.catch_up()

    def catch_up(self) -> None:
        """Count the versions and chunks that were recorded since the last call."""
        store, thinned = self._store, self._store.retention.thinned()
        for version, manifest in store.versions.manifest_keys(after=self._last_version).items():
            self.counts[manifest] += 1
            if version not in thinned:
                try:
                    self.counts.update(store.versions.manifest(version).blobs())
                except DamagedError:
                    self.unreadable.append(version)
            self._last_version = version
        chunks = store.retention.chunks(after=self._last_chunk)
        self.counts.update(chunks.values())
        self._last_chunk = max(chunks, default=self._last_chunk)

    def in_doubt(self, given_up: Collection[int] = ()) -> set[str]:
        """The blobs that a version with a damaged manifest may need, once that is repaired."""
        if not (unreadable := set(self.unreadable) - set(given_up)):
            return set()
        versions, following = self._store.versions, max(unreadable) + 1
        until = versions.get(following).created_at if following <= versions.count() else math.inf
        return self._store.inventory.weights_before(until)


def mismatch(store: Store) -> tuple[int, int]:
    """How many blobs in use are missing, and how many are there that the database does not know."""
    known = set(store.inventory.sizes())
    written = {key_of(item.name) for item in store.blobs.items()}
    return len(known - written), len(written - known)
