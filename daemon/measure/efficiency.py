"""The applicability metrics of Schutera (2023), section 4.1.3. Each is 1 at best and 0 at worst."""


def saving(effort: float, source: float, limit: float | None) -> float:
    """e_A and e_S (4.14): max(0, 1 - effort / source), for counts of labels or samples."""
    if not effort:
        return 1.0
    return max(0.0, 1 - effort / source) if source and _within(effort, limit) else 0.0


def ratio(effort: float, source: float, limit: float | None) -> float:
    """e_M, e_C and e_R (4.15): min(1, source / effort), for size, training or run time."""
    share = min(1.0, source / effort) if effort else 1.0
    return share if _within(effort, limit) else 0.0


def _within(effort: float, limit: float | None) -> bool:
    return limit is None or effort < limit
