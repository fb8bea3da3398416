"""The files that commands write for the operator."""

from pathlib import Path

from cueline.store.errors import CuelineError


def require_folder(output: Path) -> None:
    """Said before the work starts, rather than when it is done."""
    if not output.parent.is_dir():
        raise CuelineError(f"There is no folder {output.parent} for {output.name}.")
