"""The `ingest` command: store the samples of files, and leave the files where they are."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cueline.daemon.ops.project import Project
from cueline.daemon.stream.batch import Batch
from cueline.daemon.stream.ingest import require_room
from cueline.daemon.stream.read import formats
from cueline.daemon.stream.read.errors import naming, quoted
from cueline.daemon.stream.read.imagery import folders, image_sets, video
from cueline.daemon.stream.read.imagery.folders import ImageSet
from cueline.daemon.stream.read.options import ReadOptions
from cueline.daemon.stream.read.tabular import tables
from cueline.daemon.stream.read.tabular.table import Table
from cueline.daemon.stream.validate import BadInputError
from cueline.daemon.text import printable
from cueline.store.records import Samples

log = logging.getLogger(__name__)


def ingest_files(project: Project, paths: Sequence[Path]) -> dict[str, Any]:
    """Stops at the first bad file. Since a sample counts once, it is safe to run again."""
    reports = [_ingest(project, path) for path in paths]
    totals = {key: sum(report[key] for report in reports) for key in ("samples", "new")}
    return totals | {"files": reports}


def _ingest(project: Project, path: Path) -> dict[str, Any]:
    require_room(project.store, project.settings.retention)
    options = ReadOptions.of(project.spec, project.settings.data)
    batch, count, new = Batch(project.store, project.spec), 0, 0
    with naming(path.absolute().name):
        for file, samples in _parts(path, options, project.settings.stream.patience):
            if not batch.takes(samples):
                new += batch.store()
            with naming(file.name):
                batch.add(file, samples)
            count += len(samples)
    return {"file": printable(str(path)), "samples": count, "new": new + batch.store()}


def _parts(path: Path, options: ReadOptions, patience: float) -> Iterator[tuple[Path, Samples]]:
    """Yield samples file by file, as the inbox does, so that both compute the same digests."""
    if path.is_dir() and not any(map(video.is_picture, paths := folders.contents(path))):
        for file in _readable(paths):
            try:
                with naming(file.relative_to(path).as_posix()):
                    yield from _parts(file, options, patience)
            except BadInputError:
                if not tables.is_note(file):
                    raise
                log.warning("Left out %s, which is no table.", quoted(file.name))
        return
    found = formats.recognise(path, options, growing=time.time() - path.stat().st_mtime < patience)
    if not isinstance(found, ImageSet):
        if isinstance(found, Table) and found.unended:
            log.warning("%s: %s.", printable(path.name), tables.UNENDED)
        yield path, formats.read(found, options, labelled=False).samples
        return
    if any(listing.table.unended for listing in found.listings):
        log.warning("%s: %s.", printable(path.name), tables.UNENDED)
    for frame in found.frames:
        alone = replace(found, frames=[frame])
        yield frame.path, image_sets.read_image_set(alone, options, labelled=False).samples


def _readable(paths: list[Path]) -> list[Path]:
    if others := [path.name for path in paths if path.suffix.lower() not in formats.SUFFIXES]:
        log.warning("Left out what cueline does not read: %s.", quoted(*others))
    if len(others) == len(paths):
        raise BadInputError("the folder holds no arrays, tables or images.")
    return [path for path in paths if path.suffix.lower() in formats.SUFFIXES]
