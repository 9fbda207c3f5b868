"""A Bayesian factor model of a partly known tensor, sampled by Gibbs.

One mode's items are columns, and each combination of the other modes' items is a row. A cell is its row's
factors times its column's, plus the column's offset and noise. A row's factors scatter around a sum and a
product of its items' own, so rows with few known cells borrow from those that share an item. Every prior's
spread is learnt, as in Bayesian matrix factorisation (Salakhutdinov and Mnih 2008).
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from jurybox.tensor.modes import unfold

RANK = 12
_NOISE_PRIOR = 3  # How firmly a column's noise is drawn toward the typical.
_SPREAD_PRIOR = 0.3


class FactorModel:
    def __init__(self, values: np.ndarray, column_mode: int, random: np.random.Generator) -> None:
        """`values` has NaN for missing cells, and about mean 0 and variance 1."""
        self._random, self._column_mode = random, column_mode
        moved = np.moveaxis(values, column_mode, -1)
        self._row_shape, columns = moved.shape[:-1], moved.shape[-1]
        self._known = np.ascontiguousarray(~np.isnan(moved), float).reshape(-1, columns)
        self._values = np.nan_to_num(moved).reshape(-1, columns)
        self._rank = rank = min(RANK, columns)
        self._rows = np.zeros((len(self._values), rank))
        self._columns = np.c_[random.normal(0, 0.1, (columns, rank)), np.zeros(columns)]
        self._columns[:, 0] += 0.5
        self._precisions = np.full(columns, 2.0)
        several = self._row_shape if len(self._row_shape) > 1 else ()
        self._terms = [np.zeros((size, rank)) for size in several]
        self._factors = [random.normal(0, 0.3, (size, rank)) for size in several]
        self._row_precision = np.eye(rank)

    def samples(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For ever: the cells' means, and the variance of their noise, both in the tensor's shape."""
        while True:
            mean = self._sample_rows()
            self._sample_row_prior()
            self._sample_columns()
            self._sample_noise()
            yield self._folded(mean), self._folded(np.broadcast_to(1 / self._precisions, mean.shape))

    def _sample_rows(self) -> np.ndarray:
        loadings, offsets, weights = (
            self._columns[:, :-1],
            self._columns[:, -1],
            self._known * self._precisions,
        )
        pull = (weights * (self._values - offsets)) @ loadings + self._row_prior() @ self._row_precision
        mean, self._rows = self._gaussians(_grams(weights, loadings) + self._row_precision, pull)
        return mean @ loadings.T + offsets  # The mean, where a draw would only add noise to the average.

    def _row_prior(self) -> np.ndarray:
        if not self._terms:
            return np.zeros_like(self._rows)
        total = reduce(np.add, _spread(self._terms)) + reduce(np.multiply, _spread(self._factors))
        return total.reshape(self._rows.shape)

    def _sample_row_prior(self) -> None:
        shape, precision = (*self._row_shape, self._rank), self._row_precision
        for mode, size in enumerate(self._row_shape if self._terms else ()):
            others = reduce(
                np.multiply, [f for other, f in enumerate(_spread(self._factors)) if other != mode]
            )
            others = others.reshape(-1, self._rank)
            gaps = unfold((self._rows - self._row_prior()).reshape(shape), mode).reshape(size, -1, self._rank)
            gaps = gaps + self._terms[mode][:, None]
            pull = gaps.sum(1) @ precision
            self._terms[mode] = self._given_prior(self._terms[mode], len(others) * precision, pull)
            gaps += self._factors[mode][:, None] * others - self._terms[mode][:, None]
            pull = ((gaps @ precision) * others).sum(1)
            self._factors[mode] = self._given_prior(
                self._factors[mode], precision * (others.T @ others), pull
            )
        self._row_precision = self._wishart(self._rows - self._row_prior())

    def _sample_columns(self) -> None:
        rows, weights = np.c_[self._rows, np.ones(len(self._rows))], (self._known * self._precisions).T
        self._columns = self._given_prior(
            self._columns, _grams(weights, rows), (weights * self._values.T) @ rows
        )

    def _sample_noise(self) -> None:
        errors = (self._values - self._rows @ self._columns[:, :-1].T - self._columns[:, -1]) * self._known
        squares, counts = np.einsum("ij,ij->j", errors, errors), self._known.sum(0)
        typical = (squares.sum() + 1e-3) / counts.sum()
        self._precisions = self._random.gamma(
            _NOISE_PRIOR + counts / 2, 1 / (_NOISE_PRIOR * typical + squares / 2)
        )

    def _given_prior(self, current: np.ndarray, precision: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """New vectors, under a normal prior whose mean and spread are drawn from the current ones."""
        count, mean = len(current), current.sum(0) / (len(current) + 1)
        prior = self._wishart(np.r_[current - mean, mean[None]])
        mean = self._gaussians((count + 1) * prior, (count + 1) * mean[None] @ prior)[1]
        return self._gaussians(precision + prior, pull + mean @ prior)[1]

    def _wishart(self, deviations: np.ndarray) -> np.ndarray:
        size = deviations.shape[1]
        root = np.linalg.cholesky(np.linalg.inv(_SPREAD_PRIOR * np.eye(size) + deviations.T @ deviations))
        chi = np.sqrt(self._random.chisquare(len(deviations) + size - np.arange(size)))
        bartlett = root @ (np.tril(self._random.normal(size=(size, size)), -1) + np.diag(chi))
        return bartlett @ bartlett.T

    def _gaussians(self, precisions: np.ndarray, pulls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Means and draws [vector, factor], from one precision matrix or one for each."""
        shaken = (
            pulls + (np.linalg.cholesky(precisions) @ self._random.normal(size=(*pulls.shape, 1)))[..., 0]
        )
        if precisions.ndim == 2:
            return tuple(np.stack([pulls, shaken]) @ np.linalg.inv(precisions))
        return tuple(np.linalg.solve(precisions, np.stack([pulls, shaken], -1)).transpose(2, 0, 1))

    def _folded(self, matrix: np.ndarray) -> np.ndarray:
        return np.moveaxis(matrix.reshape(*self._row_shape, -1), -1, self._column_mode)


def _grams(weights: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """For each row of `weights`, the weighted sum of the vectors' outer products."""
    size = vectors.shape[1]
    return (weights @ (vectors[:, :, None] * vectors[:, None]).reshape(-1, size**2)).reshape(-1, size, size)


def _spread(factors: list[np.ndarray]) -> list[np.ndarray]:
    """Each mode's [item, factor], shaped to broadcast against the others."""
    return [
        own.reshape(*(1,) * m, -1, *(1,) * (len(factors) - m - 1), own.shape[1])
        for m, own in enumerate(factors)
    ]
