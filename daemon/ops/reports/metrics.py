"""The continual-learning measures of every version, from the stored probe scores."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cueline.daemon.measure import continual
from cueline.store.records import Version
from cueline.store.store import Store

ROUTINGS = ("context", "cue", "newest")
_NONE = -1

Values = dict[str, float | None]


class Measures:
    """The arrays are indexed by version, routing and probed domain."""

    def __init__(self, store: Store, versions: Mapping[int, Version], of: str = "") -> None:
        """They are `of` the task's metric, unless one of its further measures is named."""
        keys = [f"{routing} {of}".strip() for routing in ROUTINGS]
        self._rows = {number: row for row, number in enumerate(versions)}
        self.domains, self._current = store.versions.score_table(list(versions), keys)
        self._is_source = np.isin(self.domains, list(store.versions.manifest(1).domains))
        self._frozen = self._current[0, 0]
        self._gaps = continual.domain_gap(self._frozen, self._is_source)
        columns = {domain: column for column, domain in enumerate(self.domains.tolist())}
        own = np.array([columns.get(version.domain, _NONE) for version in versions.values()])
        self._own = (own[:, None] == np.arange(len(columns)))[:, None]
        self._own[[version.domain is None for version in versions.values()]] = self._is_source
        first = self._first_visit_ends(versions, own.tolist())[:, None]
        # P_i: each domain's score after the first unbroken run of increments in that domain.
        self._in_domain = np.where(first < 0, np.nan, np.take_along_axis(self._current, first, 0))

    def scores(self, version: int) -> dict[str, list[float | None]]:
        """The version's score on each of `domains`, by routing."""
        return dict(zip(ROUTINGS, _nan_to_none(self._current[self._rows[version]]), strict=True))

    def means(self, version: int) -> dict[str, Values]:
        """The means by routing, each over the domains for which its measure is defined."""
        row = self._rows[version]
        return {
            routing: plain(
                mP=continual.mean_performance(current),
                mDG=continual.mean(self._gaps, ~self._is_source),
                mDA=continual.mean(
                    continual.domain_adaptation(in_domain, self._frozen), ~self._is_source
                ),
                mCF=continual.mean(continual.forgetting(in_domain, current)),
            )
            for routing, current, in_domain in zip(
                ROUTINGS, self._current[row], self._in_domain[row], strict=True
            )
        }

    def of_versions(self) -> dict[int, dict[str, Values]]:
        """The measures by routing. P, DG and DA are of the version's domain, CF of the source."""
        current, in_domain, own = self._current, self._in_domain, self._own
        reached = ~np.isnan(in_domain)
        table = {
            "P": continual.mean(current, own),
            "DG": continual.mean(np.broadcast_to(self._gaps, current.shape), own),
            "DA": continual.mean(continual.domain_adaptation(current, self._frozen), own),
            "CF": continual.mean(continual.forgetting(in_domain, current), self._is_source),
            "f_F": continual.fray(in_domain, current, reached & ~own),
            "f_C": continual.continuity(current, reached),
            "f_K": continual.built_knowledge(current),
        }
        values = np.stack(list(table.values()), -1).reshape(-1, len(table))
        rows = (dict(zip(table, row, strict=True)) for row in _nan_to_none(values))
        return {number: {routing: next(rows) for routing in ROUTINGS} for number in self._rows}

    def of_domains(self, version: int) -> list[dict[str, Any]]:
        """The measures of each probed domain under the version."""
        row = self._rows[version]
        current, in_domain = self._current[row], self._in_domain[row]
        adaptation = continual.domain_adaptation(in_domain[0], self._frozen)
        forgetting = continual.forgetting(in_domain, current)
        return [
            plain(
                domain=domain,
                frozen=self._frozen[i],
                P=in_domain[0, i],
                DG=self._gaps[i],
                DA=adaptation[i],
            )
            | {"CF": plain(**dict(zip(ROUTINGS, forgetting[:, i], strict=True)))}
            for i, domain in enumerate(self.domains)
        ]

    def _first_visit_ends(self, versions: Mapping[int, Version], own: list[int]) -> np.ndarray:
        """For each version and domain, the row of the ancestor at which P_i is taken."""
        rows = np.empty((len(versions), len(self.domains)), np.intp)
        rows[0] = np.where(self._is_source, 0, _NONE)
        visiting = [_NONE] * len(versions)
        for row, version in enumerate(versions.values()):
            if version.parent is None:
                continue
            parent, column = self._rows[version.parent], own[row]
            rows[row] = rows[parent]
            if column != _NONE and (column == visiting[parent] or rows[row, column] == _NONE):
                rows[row, column], visiting[row] = row, column
        return rows


def probe_changes(store: Store, parent: int, version: int, domains: list[float]) -> list[dict]:
    """The parent's and the version's scores, in those of `domains` that have probes."""
    before, after = (store.versions.scores(v).get("context", {}) for v in (parent, version))
    return [{"domain": d, "before": before[d], "after": after[d]} for d in domains if d in before]


def _nan_to_none(values: np.ndarray) -> list:
    cells = values.astype(object)
    cells[np.isnan(values)] = None
    return cells.tolist()


def plain(**values: float | np.ndarray) -> Values:
    """The values as floats for JSON, with None for an undefined (NaN) measure."""
    return {name: None if value != value else float(value) for name, value in values.items()}
