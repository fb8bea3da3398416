"""Writing the output files of commands, without overwriting files that cueline did not write."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cueline.store import disk
from cueline.store.errors import CuelineError

IsEarlierOutput = Callable[[Path], bool]
_HEAD_BYTES = 2**16


def check_output(output: Path, is_earlier_output: IsEarlierOutput) -> None:
    """Call this before the work starts, so that a bad path fails at once."""
    if not output.parent.is_dir():
        raise CuelineError(f"There is no folder {output.parent} for {output.name}.")
    if not output.is_file() or not output.stat().st_size:
        return
    with suppress(Exception):  # Readers of other people's files raise many types.
        if is_earlier_output(output):
            return
    raise CuelineError(
        f"{output} exists, and this command did not write it, so it will not overwrite it. "
        "Name another file, or delete that one first."
    )


@contextmanager
def writing(output: Path) -> Iterator[Path]:
    """Yield the path to write to. If that fails, an earlier output stays intact."""
    if output.exists() and not output.is_file():  # Such as /dev/stdout, or a pipe.
        yield output
        return
    with disk.replacing(output) as draft:
        yield draft


def array_names(path: Path) -> set[str]:
    with zipfile.ZipFile(path) as archive:
        return {name.removesuffix(".npy") for name in archive.namelist()}


def head(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES).decode("utf-8-sig", errors="replace")
