"""The embedded task and adaptation process metrics of Schutera (2023), section 4.1.2.

Each argument's last axis has a score for each domain, NaN where there is none. A measure that its
scores do not define is NaN.
"""

import numpy as np


def mean(scores: np.ndarray, where: np.ndarray | bool = True) -> np.ndarray:
    known = ~np.isnan(scores) & where
    with np.errstate(invalid="ignore"):
        return np.where(known, scores, 0).sum(-1) / known.sum(-1)


def domain_gap(frozen: np.ndarray, is_source: np.ndarray) -> np.ndarray:
    """DG (4.2): what the source model loses outside the source."""
    return mean(frozen, is_source) - frozen


def domain_adaptation(in_domain: np.ndarray, frozen: np.ndarray) -> np.ndarray:
    """DA (4.3): what adapting gained over the source model."""
    return in_domain - frozen


def forgetting(in_domain: np.ndarray, current: np.ndarray) -> np.ndarray:
    """CF (4.4): what was lost since each domain was learnt."""
    return in_domain - current


def mean_performance(current: np.ndarray) -> np.ndarray:
    """mP (4.6): the mean score over all domains."""
    return mean(current)


def fray(in_domain: np.ndarray, current: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """f_F (4.7): the mean forgetting over the domains before the one just reached."""
    return mean(forgetting(in_domain, current), earlier)


def continuity(current: np.ndarray, reached: np.ndarray) -> np.ndarray:
    """f_C (4.8): the mean score over the domains reached so far."""
    return mean(current, reached)


def built_knowledge(current: np.ndarray) -> np.ndarray:
    """f_K (4.9): the mean score over all domains, reached or not; and so the same as mP."""
    return mean_performance(current)
