"""Numbering the distinct rows of integer columns."""

import numpy as np

_DENSE_KEYS_A_ROW = 4


def group(first: np.ndarray, *others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group, numbered in sorted order, and one row of each group. Columns are not negative."""
    keys, span = first.astype(np.int64), int(first.max(initial=0)) + 1
    for other in others:
        size = int(other.max(initial=0)) + 1
        if span * size >= 2**62:
            keys, span = group(keys)[0], len(keys)
        if size > 1:
            keys, span = keys * size + other, span * size
    if span <= _DENSE_KEYS_A_ROW * len(keys):
        is_used = np.zeros(span, bool)
        is_used[keys] = True
        groups = (np.cumsum(is_used) - 1)[keys]
    else:
        groups = np.unique(keys, return_inverse=True)[1]
    rows = np.empty(groups.max(initial=-1) + 1, np.int64)
    rows[groups] = np.arange(len(groups))
    return groups, rows


def earlier_in_group(groups: np.ndarray) -> np.ndarray:
    """How many earlier rows have each row's group."""
    order = np.argsort(groups, kind="stable")
    counts = np.bincount(groups)
    earlier = np.empty(len(groups), np.int64)
    earlier[order] = np.arange(len(groups)) - (np.cumsum(counts) - counts)[groups[order]]
    return earlier


def group_means(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean of each row's group."""
    return np.bincount(groups, values)[groups] / np.bincount(groups)[groups]
