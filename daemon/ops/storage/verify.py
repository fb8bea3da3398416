"""Checking every row against its blobs."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from cueline.daemon.progress import Progress, silent
from cueline.daemon.stream.ingest import is_digest_of
from cueline.store.errors import DamagedError
from cueline.store.records import State
from cueline.store.store import Store

Problem = dict[str, Any]


def verify(store: Store, progress: Progress = silent) -> dict[str, Any]:
    """Safe while a daemon runs: blobs that `gc` removes meanwhile are not reported."""
    problems: list[Problem] = [{"problem": text} for text in store.db.faults()]
    users, chunks = _users(store, problems), store.retention.chunks()
    for done, key in enumerate(users):
        progress("Checking weights", done, len(users))
        try:
            store.blobs.check(key)
        except DamagedError as error:
            if versions := sorted(set(users[key]) - store.retention.thinned()):
                problems.append({"problem": str(error), "blob": key, "versions": versions})
    for done, (chunk, key) in enumerate(chunks.items()):
        progress("Checking samples", done, len(chunks))
        problems += _chunk_problems(store, chunk, key)
    return {
        "sound": not problems,
        "versions": store.versions.count(),
        "blobs": len(users) + len(chunks),
        "problems": problems,
    }


def _users(store: Store, problems: list[Problem]) -> dict[str, list[int]]:
    """The versions that need each blob."""
    users, thinned = defaultdict(list), store.retention.thinned()
    for version, key in store.versions.manifest_keys().items():
        try:
            store.blobs.check(key)
            for blob in () if version in thinned else store.versions.manifest(version).blobs():
                users[blob].append(version)
        except DamagedError as error:
            problems.append({"problem": str(error), "blob": key, "versions": [version]})
    return users


def _chunk_problems(store: Store, chunk: int, key: str) -> Iterator[Problem]:
    rows = store.ledger.rows_of(chunk)
    try:
        x = store.blobs.get_arrays(key)["x"]
    except DamagedError as error:
        if chunk in store.retention.chunks(after=chunk - 1):
            yield {"problem": str(error), "blob": key, "samples": len(rows)}
        return
    wrong = abs(len(x) - len(rows)) + sum(not _matches(x, *row) for row in rows)
    if wrong:
        problem = f"The ledger's rows for chunk {chunk} do not match its samples. Restore a backup."
        yield {"problem": problem, "blob": key, "samples": wrong}


def _matches(x: np.ndarray, row: int, state: str, context: float, digest: bytes) -> bool:
    return 0 <= row < len(x) and is_digest_of(digest, x[row], context, State(state))
