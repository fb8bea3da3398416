"""Garbage collection. It may delete weights and old inputs, but never rows or manifests."""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from cueline.daemon.ops.project import Project, operator
from cueline.daemon.settings import RetentionSettings
from cueline.daemon.text import amount
from cueline.store import replaced
from cueline.store.blobs import key_of
from cueline.store.database import batches
from cueline.store.errors import DamagedError
from cueline.store.roots import Roots
from cueline.store.store import Store

GIB, _DAY = 2**30, 86_400
_ORPHAN_SECONDS = _DAY
"""A blob without a row may belong to work in progress, until it is this old."""
_HEADROOM = 0.9
"""The store is brought down to this share of a limit, so that it is not over again at once."""
_RECENT_STEADY = 2_000
_DELETIONS_AT_ONCE = 200
"""Deletions in one transaction: few enough that other writers do not wait long."""


@dataclass
class _Sweep:
    versions: list[int] = field(default_factory=list)
    chunks: list[int] = field(default_factory=list)
    freed: int = 0
    replayed: dict[str, set[int]] = field(default_factory=dict)
    """Caches the chunks of each blob of sample ids, so that no blob is read under the lock."""


def is_needed(store: Store, policy: RetentionSettings) -> bool:
    """A cheap check of whether the policy could remove anything."""
    return (
        _is_over(store.inventory.total_of_samples(), policy.samples_gib)
        or _is_over(store.size(), policy.budget_gib)
        or bool(_outdated(store, policy, _thinnable(store)))
    )


def collect(project: Project, policy: RetentionSettings, dry_run: bool = False) -> dict[str, Any]:
    store = project.store
    store.ownership.check()
    aside = replaced.blobs(store)
    sweep, orphans = _plan(store, policy, aside), _orphans(store, aside)
    if not dry_run:
        _give_up(store, sweep)
        sweep.freed = _delete_unneeded(store, orphans, aside)
    freed = sweep.freed + sum(orphans.values())
    size = store.size() - freed * dry_run
    over = _is_over(size, policy.budget_gib)
    if not dry_run:
        _record(store, sweep, freed, over)
    return {
        "dry_run": dry_run,
        "thinned": sweep.versions,
        "expired_chunks": len(sweep.chunks),
        "freed_bytes": freed,
        "size_bytes": size,
        "over_budget": over,
    }


def set_pinned(project: Project, version: int, pinned: bool) -> None:
    store, verb = project.store, "pinned" if pinned else "unpinned"
    with store.transaction():
        store.versions.whole_manifest(version) if pinned else store.versions.get(version)
        store.retention.set_pinned(version, pinned)
        store.events.add(verb, f"{operator()} {verb} version {version}.", version)


def _plan(store: Store, policy: RetentionSettings, aside: set[str]) -> _Sweep:
    """Choose what to delete: outdated versions, then old samples, then more versions."""
    thinnable, chunks = _thinnable(store), store.retention.chunks()
    outdated, sweep = _outdated(store, policy, thinnable), _Sweep()
    consumed = sorted(chunks.keys() - _needed_chunks(store, sweep.replayed))
    sizes, size, roots = store.inventory.sizes(), store.size(), Roots(store)
    size -= sum(sizes.get(key, 0) for key in aside)  # Replaced databases still need these blobs.
    counts = roots.counts + Counter(aside | roots.in_doubt(given_up=outdated))
    sweep.freed = sum(sizes[key] for key in sizes.keys() - counts.keys())

    def release(keys: set[str]) -> None:
        counts.subtract(keys)
        sweep.freed += sum(sizes.get(key, 0) for key in keys if not counts[key])

    def thin(version: int) -> None:
        sweep.versions.append(version)
        if version not in roots.unreadable:
            release(store.versions.manifest(version).blobs())

    for version in outdated:
        thin(version)
    kept = sum(sizes.get(chunks[chunk], 0) for chunk in consumed)
    samples_target = _target_size(kept, policy.samples_gib)
    size_target = _target_size(size - sweep.freed, policy.budget_gib)
    for chunk in consumed:
        if kept <= samples_target and size - sweep.freed <= size_target:
            break
        sweep.chunks.append(chunk)
        release({chunks[chunk]})
        kept -= sizes.get(chunks[chunk], 0)
    for version in sorted(set(thinnable) - set(outdated)):
        if size - sweep.freed <= size_target:
            break
        thin(version)
    return sweep


def _is_over(size: int, gib: float | None) -> bool:
    return gib is not None and size > gib * GIB


def _target_size(size: int, gib: float | None) -> float:
    return _HEADROOM * (gib or 0) * GIB if _is_over(size, gib) else size


def _protected(store: Store) -> set[int]:
    """The live version, its parent, the default rollback target, version 1 and pinned versions."""
    live = store.versions.live()
    before = (store.versions.get(live.version).parent, next(store.versions.earlier(live), None))
    return {1, live.version, *filter(None, before), *store.retention.pinned()}


def _thinnable(store: Store) -> list[int]:
    excluded = _protected(store) | store.retention.thinned()
    return sorted(store.versions.manifest_keys().keys() - excluded)


def _outdated(store: Store, policy: RetentionSettings, thinnable: list[int]) -> list[int]:
    """The versions that neither `keep_versions` nor `keep_days` keeps, if either is set."""
    if policy.keep_versions is None and policy.keep_days is None:
        return []
    last = store.versions.count() - (policy.keep_versions or 0)
    since = time.time() - (policy.keep_days or 0) * _DAY
    return [v for v in thinnable if v <= last and store.versions.get(v).created_at < since]


def _needed_chunks(store: Store, known: dict[str, set[int]]) -> set[int]:
    """The chunks with samples that are unconsumed, or that a protected version would replay.

    `known` caches the chunks of each blob of sample ids between calls.
    """
    retention = store.retention
    steady = store.ledger.last_steady(store.versions.live().version, _RECENT_STEADY)
    needed = retention.unconsumed_chunks() | retention.chunks_of(steady.id)
    for version in _protected(store) - retention.thinned():
        for key in _sample_lists(store, version):
            with suppress(DamagedError):
                if key not in known:
                    known[key] = retention.chunks_of(store.blobs.get_arrays(key)["id"])
                needed |= known[key]
    return needed


def _sample_lists(store: Store, version: int) -> list[str]:
    """The blobs of sample ids that the version replays; none if its manifest is damaged."""
    with suppress(DamagedError):
        manifest = store.versions.manifest(version)
        domains = (*manifest.domains.values(), *manifest.bridges)
        return [key for domain in domains for key in (domain.memory, domain.labelled) if key]
    return []


def _orphans(store: Store, aside: set[str]) -> dict[str, int]:
    """The names and sizes of what a crash or a dropped increment left behind."""
    old = [item for item in store.blobs.items() if item.at < time.time() - _ORPHAN_SECONDS]
    known = store.inventory.sizes().keys() | aside
    if orphans := [item for item in old if key_of(item.name) not in known]:
        needed = Roots(store).counts
        orphans = [item for item in orphans if key_of(item.name) not in needed]
    return {item.name: item.size for item in orphans}


def _give_up(store: Store, sweep: _Sweep) -> None:
    """Mark the planned versions and chunks as deleted, except those that are needed by now."""
    with store.transaction():
        sweep.versions = sorted(set(sweep.versions) - _protected(store))
        store.retention.thin(sweep.versions)
    for part in batches(sweep.chunks, _DELETIONS_AT_ONCE):
        with store.transaction():
            store.retention.expire(set(part) - _needed_chunks(store, sweep.replayed))
    sweep.chunks = sorted(set(sweep.chunks) - store.retention.chunks().keys())


def _delete_unneeded(store: Store, orphans: dict[str, int], aside: set[str]) -> int:
    """Delete under the write lock, so that no new row can refer to a blob being deleted."""
    sizes = store.inventory.sizes()
    roots, freed = Roots(store), 0
    unused = sizes.keys() - roots.counts.keys() - roots.in_doubt() - aside
    for part in batches([*unused, *orphans], _DELETIONS_AT_ONCE):
        with store.transaction():
            roots.catch_up()
            unneeded = [name for name in part if key_of(name) not in roots.counts]
            store.inventory.remove(unneeded)
            for name in unneeded:
                store.blobs.delete(name)
        freed += sum(sizes.get(name, 0) for name in unneeded)
    return freed


def _record(store: Store, sweep: _Sweep, freed: int, over: bool) -> None:
    if freed or sweep.versions:
        what = f"thinned {len(sweep.versions):,} versions, expired {len(sweep.chunks):,} chunks"
        store.events.add("gc", f"Freed {amount(freed)}: {what}.")
    if over:
        store.events.add_once(
            "over_budget", "The store is over its budget, but all that is left is needed.", ()
        )
