"""Versions, their probe scores, and the history of the live pointer."""

import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import asdict
from functools import lru_cache

import numpy as np
import orjson
import sqlalchemy as sa

from cueline.store.blobs import Blobs
from cueline.store.database import Database
from cueline.store.errors import ConflictError, NotFoundError
from cueline.store.manifest import Domain, Manifest
from cueline.store.records import Draft, Live, Scores, State, Version
from cueline.store.repositories.inventory import Inventory
from cueline.store.tables import live_history, metrics, samples, sightings, thinned, versions
from cueline.store.text import storable

_LATEST_MOVE = sa.select(live_history).order_by(live_history.c.id.desc()).limit(1)
_PROBES = sa.select(sa.func.count()).where(samples.c.state == State.PROBE)
_LARGEST_ID = 2**63 - 1


class Versions:
    def __init__(self, db: Database, blobs: Blobs, inventory: Inventory) -> None:
        self._inventory = inventory
        self._db = db
        self._blobs = blobs
        self._manifest = lru_cache(4)(lambda key: Manifest.from_bytes(blobs.get(key)))

    def all(self) -> dict[int, Version]:
        """Without their settings and libraries, which are most of their size; `get` has those."""
        columns = {c.name: c for c in versions.c if c.name not in ("settings", "libraries")}
        rows = self._db.rows(sa.select(*columns.values()).order_by(versions.c.id))
        return {row[0]: Version(**dict(zip(columns, row, strict=True))) for row in rows}

    def of_methods(self, methods: Sequence[str]) -> list[Version]:
        query = sa.select(versions).where(versions.c.method.in_(methods)).order_by(versions.c.id)
        return [Version(**row._mapping) for row in self._db.rows(query)]

    def count(self) -> int:
        return self._db.rows(sa.select(sa.func.max(versions.c.id)))[0][0] or 0

    def verdicts(self) -> dict[tuple[str, str], int]:
        """How many versions after the first there are, by method and verdict."""
        passed = (sa.cast(versions.c.reasons, sa.Text) == sa.literal_column("'[]'")).label("passed")
        query = sa.select(versions.c.method, passed, sa.func.count()).where(versions.c.id > 1)
        rows = self._db.rows(query.group_by(versions.c.method, passed))
        return {(method, "passed" if ok else "refused"): count for method, ok, count in rows}

    def get(self, version: int) -> Version:
        query = sa.select(versions).where(versions.c.id == version)
        if not 0 < version <= _LARGEST_ID or not (rows := self._db.rows(query)):
            raise NotFoundError(f"There is no version {version}. `cueline history` lists them.")
        return Version(**rows[0]._mapping)

    def manifest(self, version: int) -> Manifest:
        return self._manifest(self.get(version).manifest)

    def whole_manifest(self, version: int) -> Manifest:
        """That of a version which can still be run."""
        manifest = self.manifest(version)
        if self._db.rows(sa.select(thinned).filter_by(version=version)):
            raise NotFoundError(
                f"gc has removed version {version}'s weights; only its record is left."
            )
        return manifest

    def manifest_keys(self, after: int = 0) -> dict[int, str]:
        query = sa.select(versions.c.id, versions.c.manifest).where(versions.c.id > after)
        return dict(map(tuple, self._db.rows(query.order_by(versions.c.id))))

    def frontier(self, version: int) -> Manifest:
        """The version's manifest, extended by the context that it was since found to fit."""
        manifest = self.manifest(version)
        seen = self._db.rows(sa.select(sightings).where(sightings.c.version == version))
        domains = manifest.domains
        return manifest.with_domains(
            *(
                domains[row.domain].reaching(row.low, row.high)
                if row.domain in domains
                else domains[row.started_from].lent_to(row.domain, row.low, row.high)
                for row in seen
            )
        )

    def add_sighting(self, version: int, domain: Domain, started_from: float) -> None:
        key = {"version": version, "domain": domain.centre}
        reach = {"started_from": started_from, "low": domain.low, "high": domain.high}
        with self._db.write():
            self._db.execute(sightings.delete().filter_by(**key))
            self._db.execute(sightings.insert().values(**key, **reach))

    def score_table(
        self, ids: Sequence[int], routings: Sequence[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The probed domains, and the scores on them by version and routing."""
        texts = dict(
            self._db.rows(sa.select(metrics.c.version, sa.cast(metrics.c.scores, sa.Text)))
        )
        domains = [domain for domain, _ in orjson.loads(texts[1]).get(routings[0], ())]
        cells: list[float | None] = []
        for version in ids if domains else ():
            scores = orjson.loads(texts[version])
            for routing in routings:
                # A version that `gc` had thinned has no scores on the probes that came later.
                cells += map(dict(scores.get(routing, ())).get, domains)
        shape = len(ids), len(routings), len(domains)
        return np.array(domains), np.array(cells, float).reshape(shape)

    def scores(self, version: int) -> Scores:
        (row,) = self._db.rows(sa.select(metrics.c.scores).filter_by(version=version))
        return {routing: dict(pairs) for routing, pairs in row.scores.items()}

    def rescore(self, version: int, scores: Scores) -> None:
        self._db.execute(metrics.update().filter_by(version=version).values(scores=_pairs(scores)))

    def add(self, draft: Draft, parent: int | None) -> int:
        manifest = self._blobs.put(draft.manifest.to_bytes())
        fields = asdict(draft.provenance) | {"manifest": manifest, "created_at": time.time()}
        with self._db.write():
            if draft.probes not in (None, self._db.rows(_PROBES)[0][0]):
                raise ConflictError("Probes were added in the meantime. Try again.")
            inherited = self.manifest(parent).blobs() if parent else set()
            self._inventory.claim({manifest} | draft.manifest.blobs() - inherited)
            # A sequence would skip a number for each transaction that failed.
            version = self._db.insert(versions, id=self.count() + 1, parent=parent, **fields)
            self._db.execute(metrics.insert().values(version=version, scores=_pairs(draft.scores)))
        return version

    def live(self) -> Live:
        if not (rows := self._db.rows(_LATEST_MOVE)):
            raise NotFoundError("The store has no version yet. Run `cueline init` again.")
        return Live(*rows[0])

    def watch_live(self) -> Generator[int]:
        """The live version, each time that it is asked for."""
        return self._db.poll(_LATEST_MOVE.with_only_columns(live_history.c.version))

    def earlier(self, live: Live) -> Iterator[int]:
        """The other versions that bare rollbacks would go through, one after another."""
        move = live
        while move.previous is not None:
            move = Live(*self._db.rows(sa.select(live_history).filter_by(id=move.previous))[0])
            if move.version != live.version:
                yield move.version

    def replaced_by(self, live: Live) -> int | None:
        """The version that was live just before that move."""
        rows = self._db.rows(_LATEST_MOVE.where(live_history.c.id < live.id))
        return rows[0].version if rows else None

    def moves(self) -> dict[int, Live]:
        rows = self._db.rows(sa.select(live_history).order_by(live_history.c.id))
        return {row.id: Live(*row) for row in rows}

    def require_only_increments(self, since: int) -> None:
        """Raise if anyone but the daemon has moved the live pointer after that move."""
        others = sa.and_(live_history.c.id > since, live_history.c.action != "increment")
        for move in self._db.rows(_LATEST_MOVE.where(others)):
            raise ConflictError(f"A {move.action} by {move.actor!r} came in between. Try again.")

    def move_live(
        self, version: int, previous: int | None, action: str, actor: str, reason: str = ""
    ) -> None:
        move = {"action": action, "actor": storable(actor), "reason": storable(reason)}
        self._db.insert(live_history, version=version, previous=previous, at=time.time(), **move)


def _pairs(scores: Scores) -> dict[str, list[tuple[float, float]]]:
    """JSON keys are text, so the domains go in as pairs."""
    return {routing: sorted(by_domain.items()) for routing, by_domain in scores.items()}
