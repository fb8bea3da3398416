"""Questions about the version tree, as pure functions."""

from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter

from cueline.store.records import Version


def ancestry[V](
    versions: Mapping[int, V], start: int, parent: Callable[[V], int | None] = attrgetter("parent")
) -> Iterator[V]:
    """`start`, its parent, and so on back to version 1."""
    current: int | None = start
    while current is not None:
        yield versions[current]
        current = parent(versions[current])


def effective_ancestors(versions: Mapping[int, Version], start: int) -> set[int]:
    """The versions whose training `start` contains: its ancestry, less per-domain rollbacks."""
    found: set[int] = set()
    restored: dict[float | None, int] = {}
    for version in ancestry(versions, start):
        if version.domain in restored:
            continue
        if version.restored_from is None:
            found.add(version.id)
        else:
            restored[version.domain] = version.restored_from
    for domain, origin in restored.items():
        found |= _effective_in(versions, origin, domain)
    return found


def _effective_in(versions: Mapping[int, Version], start: int, domain: float | None) -> set[int]:
    found: set[int] = set()
    for version in ancestry(versions, start):
        if version.domain == domain and version.restored_from is not None:
            return found | _effective_in(versions, version.restored_from, domain)
        if version.domain == domain:
            found.add(version.id)
    return found
