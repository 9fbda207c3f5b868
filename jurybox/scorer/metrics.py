"""How well predictions match people's ratings."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import kendalltau


def individual_mae(predicted: np.ndarray, rated: np.ndarray, people: Sequence[str]) -> float:
    """Mean absolute error within each person, then averaged over people."""
    _, person = np.unique(people, return_inverse=True)
    return float(np.mean(np.bincount(person, np.abs(predicted - rated)) / np.bincount(person)))


def pairwise_agreement(predicted: np.ndarray, rated: np.ndarray, groups: np.ndarray) -> float | None:
    """The share of differently rated pairs within a group that are predicted in order; a tie is half.

    None where no pair is rated differently. Counted through Kendall's tau, so no pair is ever listed.
    """
    order = np.argsort(groups, kind="stable")
    _, starts = np.unique(groups[order], return_index=True)
    lead = pairs = 0.0
    for rows in np.split(order, starts[1:]):
        ordered, untied = _unequal_pairs(rated[rows]), _unequal_pairs(predicted[rows])
        pairs += ordered
        if ordered and untied:
            lead += round(kendalltau(predicted[rows], rated[rows]).statistic * np.sqrt(ordered * untied))
    return (1 + lead / pairs) / 2 if pairs else None


def _unequal_pairs(values: np.ndarray) -> float:
    _, counts = np.unique(values, return_counts=True)
    return float(len(values) ** 2 - counts @ counts) / 2
