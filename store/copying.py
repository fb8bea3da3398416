"""Copying a whole store, between any kinds of database and blob backend."""

from collections.abc import Callable
from contextlib import suppress

import sqlalchemy as sa

from cueline.store.errors import DamagedError
from cueline.store.store import Store
from cueline.store.tables import chunks, control, metadata, versions

_ROWS_AT_ONCE = 10_000


def copy_rows(origin: Store, target: Store) -> None:
    """Replace the target's rows with a snapshot of the origin's, without blocking its writers."""
    with origin.db.snapshot() as reading, target.db.write(patient=True, guarded=False) as writing:
        for table in reversed(metadata.sorted_tables):
            writing.execute(table.delete())
        for table in metadata.sorted_tables:
            query = sa.select(table).order_by(*table.primary_key)
            rows = reading.execute(query, execution_options={"yield_per": _ROWS_AT_ONCE})
            for part in rows.mappings().partitions():
                writing.execute(table.insert(), list(map(dict, part)))
            if not target.db.file and table.kwargs.get("sqlite_autoincrement"):
                sequence = sa.func.pg_get_serial_sequence(table.name, "id")
                writing.execute(sa.select(sa.func.setval(sequence, sa.func.max(table.c.id))))
        target.control.vacate()
        writing.execute(control.update().values(blobs=None))


def continues(origin: Store, earlier: Store) -> bool:
    """Whether `origin` has all the history that `earlier` has."""
    for table, time in ((versions, versions.c.created_at), (chunks, chunks.c.received_at)):
        latest = sa.select(table.c.id, time).order_by(table.c.id.desc()).limit(1)
        for key, at in earlier.db.rows(latest):
            if not origin.db.rows(sa.select(table.c.id).where(table.c.id == key, time == at)):
                return False
    return True


def copy_blobs(
    origin: Store, target: Store, keys: set[str], progress: Callable[[int, int], None]
) -> list[str]:
    """Copy the blobs that the target lacks or has damaged. Return the keys that both have lost."""
    lost = []
    for done, key in enumerate(sorted(keys)):
        progress(done, len(keys))
        if not target.blobs.is_sound(key):
            try:
                target.blobs.put(origin.blobs.get(key))
            except DamagedError:
                lost.append(key)
    return lost


def keep_what_gc_took(copy: Store, earlier: Store) -> None:
    """Keep the weights and samples of the `earlier` backup that `gc` has since deleted."""
    sizes = earlier.inventory.sizes()
    with copy.db.write(guarded=False):
        for version in sorted(copy.retention.thinned() - earlier.retention.thinned()):
            with suppress(DamagedError):
                if (keys := copy.versions.manifest(version).blobs()) <= sizes.keys():
                    copy.retention.unthin(version)
                    copy.inventory.copy_from(earlier.inventory, keys)
        had = earlier.retention.chunks()
        for chunk in had.keys() - copy.retention.chunks().keys():
            copy.retention.unexpire(chunk, earlier.retention.consumed_in(chunk))
            copy.inventory.copy_from(earlier.inventory, [had[chunk]])
