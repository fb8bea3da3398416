"""The applicability metrics of Schutera (2023), section 4.1.3. Each is 1 at best and 0 at worst."""

import math


def saving(effort: float, source: float, limit: float | None) -> float:
    """e_A and e_S (4.14): the share of the source's labels or samples that adapting did without."""
    if not effort:
        return 1.0
    return max(0.0, 1 - effort / source) if source and _within(effort, limit) else 0.0


def ratio(effort: float, source: float, limit: float | None) -> float:
    """e_M, e_C and e_R (4.15): the source's size, training or run time over the version's."""
    if not _within(effort, limit):
        return 0.0
    return min(1.0, source / effort) if effort else 1.0


def _within(effort: float, limit: float | None) -> bool:
    return effort < (math.inf if limit is None else limit)
