"""Listing a folder without following links out of it."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from cueline.daemon.stream.validate import BadInputError

_UNFINISHED_SUFFIXES = (".tmp", ".part", ".partial", ".filepart", ".crdownload")
_CLUTTER = ("__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini", "lost+found")


def walk(
    folder: Path, on_error: Callable[[OSError], None] | None = None
) -> Iterator[os.DirEntry[str]]:
    """The files and links below `folder`, except hidden and unfinished ones, in no order.

    With `on_error`, a folder that cannot be listed is reported to that function and skipped.
    """
    pending = [os.fspath(folder)]
    while pending:
        try:
            with suppress(FileNotFoundError), os.scandir(pending.pop()) as entries:
                for entry in filter(_is_wanted, entries):
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
                    elif entry.is_symlink() or entry.is_file():
                        yield entry
        except OSError as error:
            if on_error is None:
                raise
            on_error(error)


def _is_wanted(entry: os.DirEntry[str]) -> bool:
    name = entry.name
    return not (name[0] == "." or name in _CLUTTER or name.lower().endswith(_UNFINISHED_SUFFIXES))


def refuse_link_out(path: Path, folder: Path) -> None:
    if not path.is_symlink():
        return
    target = Path(os.path.realpath(path))
    if not (target.is_relative_to(folder.resolve()) and target.is_file()):
        raise BadInputError(
            "it is a link, and not to a file within the folder. Put a copy in its place."
        )
