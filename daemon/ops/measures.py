"""The thesis's measures for every version, from the probe scores in the store."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cueline.daemon.measure import thesis
from cueline.store.records import Version
from cueline.store.store import Store

ROUTINGS = ("context", "cue", "newest")


@dataclass(frozen=True)
class _Standing:
    """Where one version stands. Scores are by routing, then by probed domain."""

    current: np.ndarray
    in_domain: np.ndarray
    """P_i: each domain's score at the end of adaptation's first stay there."""
    completed: np.ndarray


class Measures:
    def __init__(self, store: Store, versions: Mapping[int, Version]) -> None:
        scores = store.versions.scores()
        self._versions = versions
        self.domains = np.array(sorted(scores[1].get("context", ())))
        self._is_source = np.isin(self.domains, list(store.versions.manifest(1).domains))
        self._standings: dict[int, _Standing] = {}
        for version in versions.values():
            table = [[scores[version.id][r][d] for d in self.domains.tolist()] for r in ROUTINGS]
            self._standings[version.id] = self._advance(version, np.array(table))
        self._frozen = self._standings[1].current[0]
        self._gaps = thesis.domain_gap(self._frozen, self._is_source)

    def scores(self, version: int) -> dict[str, list[float]]:
        """The version's score on each of `domains`, by routing."""
        return dict(zip(ROUTINGS, self._standings[version].current.tolist(), strict=True))

    def of_version(self, version: int) -> dict[str, dict[str, float | None]]:
        """By routing. P, DG and DA concern the version's own domain, CF the source's."""
        standing, domain = self._standings[version], self._versions[version].domain
        own = self._is_source if domain is None else self.domains == domain
        reached = ~np.isnan(standing.in_domain[0])
        return {
            routing: plain(
                P=thesis.mean(current[own]),
                DG=thesis.mean(self._gaps[own]),
                DA=thesis.mean(thesis.domain_adaptation(current, self._frozen)[own]),
                CF=thesis.mean(thesis.forgetting(in_domain, current)[self._is_source]),
                f_F=thesis.fray(in_domain, current, reached & ~own),
                f_C=thesis.continuity(current, reached),
                f_K=thesis.built_knowledge(current),
            )
            for routing, current, in_domain in zip(
                ROUTINGS, standing.current, standing.in_domain, strict=True
            )
        }

    def of_domains(self, version: int) -> list[dict[str, Any]]:
        """Each probed domain as it stands under the version."""
        standing = self._standings[version]
        adaptation = thesis.domain_adaptation(standing.in_domain[0], self._frozen)
        forgetting = thesis.forgetting(standing.in_domain, standing.current)
        return [
            plain(
                domain=domain,
                frozen=self._frozen[i],
                P=standing.in_domain[0, i],
                DG=self._gaps[i],
                DA=adaptation[i],
            )
            | {"CF": plain(**dict(zip(ROUTINGS, forgetting[:, i], strict=True)))}
            for i, domain in enumerate(self.domains)
        ]

    def _advance(self, version: Version, current: np.ndarray) -> _Standing:
        if version.parent is None:
            return _Standing(current, np.where(self._is_source, current, np.nan), self._is_source)
        parent = self._standings[version.parent]
        own = self.domains == version.domain
        completed = parent.completed | (~np.isnan(parent.in_domain[0]) & ~own)
        return _Standing(current, np.where(own & ~completed, current, parent.in_domain), completed)


def plain(**values: float) -> dict[str, float | None]:
    """For JSON, where a measure that is not defined is null."""
    return {name: None if value != value else float(value) for name, value in values.items()}
