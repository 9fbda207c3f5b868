"""Predicting missing cells as the mean plus one effect for each of their items."""

import numpy as np

_SWEEPS = 20
_SHRINKAGE = 1.0  # An effect starts from one imagined cell at the mean.
_FEWEST_TO_HOLD_OUT = 50


def complete(values: np.ndarray) -> np.ndarray:
    missing = np.isnan(values)
    return np.where(missing, _additive_fit(values), values) if missing.any() else values


def held_out_rmse(values: np.ndarray, seed: int) -> float | None:
    """The error of `complete` on a tenth of the known cells, hidden from it. None if too few are known."""
    known = np.flatnonzero(~np.isnan(values))
    if len(known) < _FEWEST_TO_HOLD_OUT:
        return None
    hidden = np.random.default_rng(seed).choice(known, len(known) // 10, replace=False)
    rest = values.copy()
    rest.flat[hidden] = np.nan
    return float(np.sqrt(np.mean((_additive_fit(rest).flat[hidden] - values.flat[hidden]) ** 2)))


def _additive_fit(values: np.ndarray) -> np.ndarray:
    cells = np.nonzero(~np.isnan(values))
    mean = values[cells].mean()
    residuals = values[cells] - mean
    effects = [np.zeros(size) for size in values.shape]
    counts = [np.bincount(items, minlength=size) for items, size in zip(cells, values.shape, strict=True)]
    for _ in range(_SWEEPS):
        for items, effect, count in zip(cells, effects, counts, strict=True):
            change = (np.bincount(items, residuals, len(effect)) - _SHRINKAGE * effect) / (count + _SHRINKAGE)
            effect += change
            residuals -= change[items]
    return np.clip(mean + sum(np.ix_(*effects)), np.nanmin(values), np.nanmax(values))
