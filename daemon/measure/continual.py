"""The continual-learning metrics of Schutera (2023), section 4.1.2, with its equation numbers.

The last axis has a score for each domain, or NaN, which also marks an undefined result. `frozen`
is version 1's score, and `in_domain` is the score just after the domain was first learnt.
"""

import numpy as np


def mean(scores: np.ndarray, where: np.ndarray | bool = True) -> np.ndarray:
    known = ~np.isnan(scores) & where
    with np.errstate(invalid="ignore"):
        return np.where(known, scores, 0).sum(-1) / known.sum(-1)


def domain_gap(frozen: np.ndarray, is_source: np.ndarray) -> np.ndarray:
    """DG (4.2): the source model's score on the source minus its score on each domain."""
    return mean(frozen, is_source) - frozen


def domain_adaptation(in_domain: np.ndarray, frozen: np.ndarray) -> np.ndarray:
    """DA (4.3): the gain over the source model."""
    return in_domain - frozen


def forgetting(in_domain: np.ndarray, current: np.ndarray) -> np.ndarray:
    """CF (4.4): the drop in each domain's score since it was learnt."""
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
    """f_K (4.9): the mean score over all domains, reached or not. It equals mP."""
    return mean_performance(current)
