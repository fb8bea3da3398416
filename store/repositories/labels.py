"""The samples that were asked for, and the labels that came back."""

import io
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from cueline.store.database import Database
from cueline.store.records import Labelled, LabelState
from cueline.store.tables import labels, samples
from cueline.store.text import storable

_GIVEN = labels.c.state.in_([LabelState.NEW, LabelState.USED])


class Labels:
    def __init__(self, db: Database) -> None:
        self._db = db

    def ask(self, ids: np.ndarray) -> None:
        with self._db.write():
            self._replace(ids[~self.were_asked(ids)], LabelState.ASKED)

    def were_asked(self, ids: np.ndarray) -> np.ndarray:
        return np.isin(ids, list(self._rows(ids)))

    def skip(self, ids: np.ndarray) -> None:
        """They are not asked for again."""
        with self._db.write():
            self._replace(ids[~self.settled(ids)], LabelState.SKIPPED)

    def give(self, ids: np.ndarray, y: np.ndarray) -> int:
        """Store or correct labels, and return how many were not known already."""
        given = dict(zip(ids.tolist(), map(_cells, y), strict=True))
        with self._db.write():
            for sample, row in self._rows(ids).items():
                if (row.label, row.mask) == given[sample]:
                    del given[sample]
            names, masks = zip(*given.values(), strict=True) if given else ((), ())
            self._replace(np.array(list(given)), LabelState.NEW, label=names, mask=masks)
        return len(given)

    def settled(self, ids: np.ndarray) -> np.ndarray:
        """A mask of the samples that are labelled or were skipped."""
        done = [s for s, row in self._rows(ids).items() if row.state != LabelState.ASKED]
        return np.isin(ids, done)

    def get(self, domains: Collection[float], limit: int) -> Labelled:
        """The labels of the newest samples in these domains, oldest first."""
        return self._newest(labels.c.domain.in_(domains), limit)

    def of_class(self, name: str, limit: int) -> Labelled:
        return self._newest(labels.c.label == name, limit)

    def classes(self) -> dict[str, int]:
        """How many labels each name has."""
        query = sa.select(labels.c.label, sa.func.count()).where(labels.c.label.is_not(None))
        return dict(map(tuple, self._db.rows(query.group_by(labels.c.label))))

    def counts(self) -> dict[float, int]:
        return self._counts(_GIVEN)

    def last_ids(self) -> dict[float, int]:
        """For each domain, an id that rises with every change to its labels."""
        query = sa.select(labels.c.domain, sa.func.max(labels.c.id))
        return dict(map(tuple, self._db.rows(query.group_by(labels.c.domain))))

    def waiting(self) -> dict[float, int]:
        """How many new labels each domain has."""
        return self._counts(labels.c.state == LabelState.NEW)

    def mark_used(self, domain: float, up_to: int) -> None:
        change = labels.update().filter_by(domain=domain, state=LabelState.NEW)
        self._db.execute(change.where(labels.c.id <= up_to).values(state=LabelState.USED))

    def mark_trained(self, ids: np.ndarray, version: int) -> None:
        change = labels.update().where(_GIVEN).values(trained=version)
        self._db.execute_in(change, labels.c.sample, ids.tolist())

    def _counts(self, which: sa.ColumnElement[bool]) -> dict[float, int]:
        query = sa.select(labels.c.domain, sa.func.count()).where(which)
        return dict(map(tuple, self._db.rows(query.group_by(labels.c.domain))))

    def _newest(self, which: sa.ColumnElement[bool], limit: int) -> Labelled:
        query = sa.select(labels).where(_GIVEN, which).order_by(labels.c.sample.desc())
        rows = self._db.rows(query.limit(limit))[::-1]
        y = [row.label or np.load(io.BytesIO(row.mask))["y"] for row in rows]
        ids = np.array([row.sample for row in rows], np.int64)
        return Labelled(ids, np.array(y), np.array([row.trained or 0 for row in rows], np.int64))

    def _rows(self, ids: np.ndarray) -> dict[int, sa.Row]:
        rows = self._db.rows_in(sa.select(labels), labels.c.sample, ids.tolist())
        return {row.sample: row for row in rows}

    def _replace(self, ids: np.ndarray, state: LabelState, **columns: Sequence[Any]) -> None:
        if not (wanted := ids.tolist()):
            return
        homes = sa.select(samples.c.id, samples.c.domain)
        with self._db.write():
            domain = dict(map(tuple, self._db.rows_in(homes, samples.c.id, wanted)))
            before = self._rows(ids)
            self._db.execute_in(labels.delete(), labels.c.sample, wanted)
            self._db.insert_many(
                labels,
                sample=wanted,
                domain=[domain[sample] for sample in wanted],
                state=[state.value] * len(wanted),
                trained=[before[s].trained if s in before else None for s in wanted],
                **columns,
            )


def _cells(label: np.ndarray) -> tuple[str | None, bytes | None]:
    if not label.ndim:
        return storable(str(label)), None
    np.savez_compressed(file := io.BytesIO(), y=label)
    return None, file.getvalue()
