"""The names that `data.columns` gives to a store whose source had none."""

from contextlib import suppress

from cueline.daemon.config import ConfigError
from cueline.store.errors import ForeignError
from cueline.store.manifest import Spec
from cueline.store.store import Store


def keep_order(store: Store, spec: Spec, columns: tuple[str, ...] | None) -> None:
    """Record the column names. A column may be renamed later, but not moved to another input."""
    if spec.layout.features or not columns or spec.shape != (len(columns),):
        return
    names, recorded = [name.casefold() for name in columns], store.control.columns()
    for place, name in enumerate(names):
        if name in recorded and recorded[place] != name:
            raise ConfigError(
                f"data.columns lists {columns[place]!r} as input {place + 1}, but it was input "
                f"{recorded.index(name) + 1}. Set it back to {', '.join(recorded)}. If that order "
                "was wrong, run `cueline status` with placeholder names, then set the right ones."
            )
    if names != recorded:
        with suppress(ForeignError):  # A copy of the project may still read.
            store.control.set_columns(names)
