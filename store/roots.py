"""Which blobs the rows still point to."""

from collections import Counter

from cueline.store.errors import DamagedError
from cueline.store.store import Store


class Roots:
    """`counts` says how many versions and chunks need each blob."""

    def __init__(self, store: Store, lenient: bool = False) -> None:
        """`lenient` passes over damaged manifests, and so undercounts."""
        self._store = store
        self._lenient = lenient
        self.counts: Counter[str] = Counter()
        self._last_version = self._last_chunk = 0
        self.catch_up()

    def catch_up(self) -> None:
        """Add what was recorded since."""
        store, thinned = self._store, self._store.retention.thinned()
        for version, manifest in store.versions.manifest_keys(after=self._last_version).items():
            self.counts[manifest] += 1
            if version not in thinned:
                try:
                    self.counts.update(store.versions.manifest(version).blobs())
                except DamagedError:
                    if not self._lenient:
                        raise
            self._last_version = version
        chunks = store.retention.chunks(after=self._last_chunk)
        self.counts.update(chunks.values())
        self._last_chunk = max(chunks, default=self._last_chunk)
