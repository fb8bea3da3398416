"""Bringing a store to this release's format."""

from typing import Any

from cueline import migrations
from cueline.store.blobs import key_of
from cueline.store.disk import shut_out_others
from cueline.store.store import Store


def upgrade(store: Store) -> dict[str, Any]:
    if (found := store.db.known_format()) != migrations.HEAD:
        with store.db.write(patient=True, guarded=False):
            migrate(store)
            store.ownership.guard()
        shut_out_others(*store.db.files, *store.local_paths)
    return {"from": found, "to": migrations.HEAD}


def migrate(store: Store) -> None:
    """Migrate the database in one transaction. No blob is changed."""
    if (found := store.db.known_format()) == migrations.HEAD:
        return
    with store.db.write(patient=True, guarded=False):
        store.db.migrate()
        store.control.require_vacant()
        if found == "0001":  # That format had no inventory.
            items = (item for item in store.blobs.items() if "." not in item.name)
            store.inventory.add({key_of(item.name): (item.size, item.at) for item in items})
        message = f"Upgraded the store from format {found} to {migrations.HEAD}."
        store.events.add("upgraded", message)
