"""Bringing a store to this release's format."""

from typing import Any

from cueline import migrations
from cueline.store.blobs import key_of
from cueline.store.store import Store


def upgrade(store: Store, mark: bool = True) -> dict[str, Any]:
    """All or nothing. `mark` also names the store as the owner of its blobs."""
    found = store.db.known_format()
    if found != migrations.HEAD:
        with store.transaction(patient=True):
            store.db.migrate()
            store.control.require_vacant()
            store.inventory.add(
                {
                    key_of(item.name): (item.size, item.at)
                    for item in store.blobs.items()
                    if "." not in item.name
                }
            )
            store.events.add(
                "upgraded", f"Upgraded the store from format {found} to {migrations.HEAD}."
            )
        if mark:
            store.mark_shelf()
    return {"from": found, "to": migrations.HEAD}
