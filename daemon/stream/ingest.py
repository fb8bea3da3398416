"""Putting samples into the store, each of them once."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cueline.daemon.settings import RetentionSettings
from cueline.daemon.stream.axis import Axis
from cueline.store.errors import FullError
from cueline.store.manifest import Spec
from cueline.store.records import Samples, State
from cueline.store.store import Store

_CHUNK_BYTES = 2**20
_CHUNK_ROWS = 5_000
_CHUNKS_AT_ONCE = 16
"""Chunks share a transaction, since each commit rewrites much of the index of digests."""


def ingest(store: Store, samples: Samples, axis: Axis, state: State, origin: str) -> int:
    """Store the samples that are new, and return how many they were."""
    return ingest_together(store, [samples], axis, origin, state)


def ingest_together(
    store: Store,
    files: Sequence[Samples],
    axis: Axis,
    origin: str,
    state: State = State.QUEUED,
    keys: Sequence[bytes] = (),
) -> int:
    """Store the samples of many files in shared chunks. All have a context, or none has.

    Equal samples count separately if their files have different `keys`.
    """
    samples = files[0].join(*files[1:]) if len(files) > 1 else files[0]
    keyed = zip(files, keys or [b""] * len(files), strict=True)
    digests = [digest + key for file, key in keyed for digest in _digests(file, state)]
    firsts: dict[bytes, int] = {}
    for row, digest in enumerate(digests):
        firsts.setdefault(digest, row)
    order = np.array(list(firsts.values()), np.intp)
    if samples.context is not None:  # In context order, a window's samples share a few chunks.
        order = order[np.argsort(samples.context[order], kind="stable")]
    size = min(max(1, _CHUNK_BYTES // (samples.x[:1].nbytes or 1)), _CHUNK_ROWS)
    chunks, added = np.split(order, range(size, len(order), size)), 0
    for start in range(0, len(chunks), _CHUNKS_AT_ONCE):
        with store.transaction():
            for rows in chunks[start : start + _CHUNKS_AT_ONCE]:
                if len(rows := rows[store.ledger.unknown([digests[row] for row in rows])]):
                    _add(store, samples[rows], [digests[row] for row in rows], axis, state, origin)
                added += len(rows)
    return added


def needs_context(store: Store, spec: Spec) -> bool:
    """Whether new samples must bring a context, as numbering them would pick wrong domains."""
    return bool(spec.layout.context_kind or spec.period or store.ledger.stream_has_context())


def lacks_room(store: Store, policy: RetentionSettings, share: float = 1) -> bool:
    free = store.free_bytes()
    return free is not None and free < share * policy.min_free_mib * 2**20


def refuses_samples(store: Store, policy: RetentionSettings) -> bool:
    """Samples matter more than increments, so they are refused only at half the free space."""
    return lacks_room(store, policy, 1 / 2)


def require_room(store: Store, policy: RetentionSettings) -> None:
    if refuses_samples(store, policy):
        raise FullError("The disk is nearly full, so no samples are taken in. Free some space.")


def stored_ids(store: Store, samples: Samples, state: State) -> np.ndarray:
    return store.ledger.ids(_digests(samples, state))


def record_originals(store: Store, frames: Sequence[tuple[Samples, Path]]) -> None:
    """Note where the file of each of these single images is kept."""
    if frames:
        ids = store.ledger.ids([_digests(frame, State.QUEUED)[0] for frame, _ in frames])
        paths = (path.as_posix() for _, path in frames)
        store.stream.set_originals(dict(zip(ids.tolist(), paths, strict=True)))


def _add(
    store: Store, new: Samples, digests: list[bytes], axis: Axis, state: State, origin: str
) -> None:
    context = new.context
    if context is None:
        context = store.ledger.streamed() + np.arange(len(new), dtype=float)
    domain = axis.domain(context)
    place = {"context": context, "domain": domain, "offset": axis.offset(context, domain)}
    columns = {name: values.tolist() for name, values in place.items()}
    store.ledger.add(new, state, origin, digest=digests, **columns)


def _digests(samples: Samples, state: State) -> list[bytes]:
    """A sample's identity: its role, input, context, and how often the file held these before.

    The count keeps equal rows of one file apart, yet gives a file that grew the same digests.
    """
    x = np.ascontiguousarray(samples.x)
    seen: Counter[bytes] = Counter()
    digests = []
    for row in range(len(x)):
        digest = _content(x[row], None if samples.context is None else samples.context[row], state)
        digests.append(digest + str(seen[digest]).encode())
        seen[digest] += 1
    return digests


def is_digest_of(digest: bytes, x: np.ndarray, context: float, state: State) -> bool:
    """The ledger does not record whether a context was given, or was -0.0, so all are tried."""
    role = state if state in (State.SOURCE, State.PROBE, State.TAUGHT) else State.QUEUED
    given = (np.float64(context), None, np.float64(context or -0.0))
    return any(digest.startswith(_content(x, each, role)) for each in given)


def _content(x: np.ndarray, context: np.floating | None, role: State) -> bytes:
    content = hashlib.sha256(role.encode())
    content.update(x.data)
    if context is not None:
        content.update(context.tobytes())
    return content.digest()[:16]
