"""How well predictions match people's ratings."""

from collections.abc import Sequence

import numpy as np


def individual_mae(predicted: np.ndarray, rated: np.ndarray, people: Sequence[str]) -> float:
    """Mean absolute error within each person, then averaged over people."""
    _, person = np.unique(people, return_inverse=True)
    return float(np.mean(np.bincount(person, np.abs(predicted - rated)) / np.bincount(person)))
