"""Logistic regression on a sparse design with a normal prior, and its variances, without a square matrix."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.special import expit

_MOST_INVERTED = 2000  # Parameters. Beyond them, variances come from solves.
_MOST_SOLVED = 128  # Wanted variances. Beyond them, they come from random draws.
_AT_ONCE = 16
_DRAWN_ENTRIES = 5e7  # Small problems can afford more draws: from 32 to 256.
_MOST_ITERATIONS = 2000


@dataclass(frozen=True)
class Logistic:
    design: sparse.csr_array
    games: np.ndarray
    wins: np.ndarray
    precision: np.ndarray
    softening: np.ndarray | float = 1  # Under 1, it averages the chance over uncertain log-odds.

    def chances(self, parameters: np.ndarray) -> np.ndarray:
        return expit(self.softening * (self.design @ parameters))

    def curvatures(self, chances: np.ndarray) -> np.ndarray:
        return self.games * self.softening * chances * (1 - chances)

    def improve(self, parameters: np.ndarray) -> np.ndarray:
        """One step of Newton's method."""
        design, chances = self.design, self.chances(parameters)
        curvatures = self.curvatures(chances)
        slope = design.T @ (self.games * chances - self.wins) + self.precision * parameters
        step = _solve(
            lambda x: (design.T @ (curvatures * (design @ x[:, 0])))[:, None] + self.precision[:, None] * x,
            squared(design).T @ curvatures + self.precision,
            slope[:, None],
            tolerance=0.02,
        )[:, 0]
        # A step that moves no log-odds by 1 always lowers the loss.
        if np.abs(design @ step).max() > 1:
            before = self._loss(parameters)
            while self._loss(parameters - step) > before:
                step /= 2
        return parameters - step

    def variances(self, parameters: np.ndarray, readout: sparse.csr_array, groups: np.ndarray) -> np.ndarray:
        """Of each row of `readout @ parameters`, about the mean of its group."""
        root = sparse.vstack(
            [
                sparse.diags_array(np.sqrt(self.curvatures(self.chances(parameters)))) @ self.design,
                sparse.diags_array(np.sqrt(self.precision)),
            ],
            "csr",
        )
        curvature, count = (root.T @ root).tocsr(), len(groups)
        members = sparse.csr_array((np.ones(count), (groups, np.arange(count))))
        means = sparse.diags_array(1 / np.bincount(groups).clip(1)) @ members

        def centred(columns: np.ndarray) -> np.ndarray:
            values = readout @ columns
            return values - (means @ values)[groups]

        def solved(columns: np.ndarray) -> np.ndarray:
            return _solve(curvature.__matmul__, curvature.diagonal(), columns, tolerance=1e-3)

        if len(parameters) <= _MOST_INVERTED:
            inverse_root, _ = linalg.lapack.dtrtri(linalg.cholesky(curvature.toarray()))
            return (centred(inverse_root) ** 2).sum(1)
        if count <= _MOST_SOLVED:
            wanted = (readout - (means @ readout)[groups]).tocsr()
            blocks = (wanted[first : first + _AT_ONCE].T.toarray() for first in range(0, count, _AT_ONCE))
            return np.concatenate([(block * solved(block)).sum(0) for block in blocks])

        # A draw's part that follows its own parameter's noise has a known variance, so few draws suffice.
        own, random = readout.indices[readout.indptr[:-1]], np.random.default_rng(0)
        squares, products, noise_squares = np.zeros((3, count))
        blocks_drawn = int(np.clip(_DRAWN_ENTRIES / curvature.nnz / _AT_ONCE, 2, 16))
        for _ in range(blocks_drawn):
            bits = np.unpackbits(random.integers(256, size=(root.shape[0], _AT_ONCE // 8), dtype=np.uint8), 1)
            noise = root.T @ (2 * bits.view(np.int8) - 1)
            draws, own_noise = centred(solved(noise)), noise[own]
            squares += np.einsum("id,id->i", draws, draws)
            products += np.einsum("id,id->i", draws, own_noise)
            noise_squares += np.einsum("id,id->i", own_noise, own_noise)
        slopes = products / noise_squares
        rest = (squares - slopes * products).clip(0) / (blocks_drawn * _AT_ONCE)
        return slopes**2 * curvature.diagonal()[own] + rest

    def _loss(self, parameters: np.ndarray) -> float:
        odds = self.design @ parameters
        fit = self.games @ (np.logaddexp(0, self.softening * odds) / self.softening) - self.wins @ odds
        return fit + self.precision @ parameters**2 / 2


def squared(matrix: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array((matrix.data**2, matrix.indices, matrix.indptr), matrix.shape)


def _solve(
    times: Callable[[np.ndarray], np.ndarray], diagonal: np.ndarray, columns: np.ndarray, tolerance: float
) -> np.ndarray:
    """Conjugate gradients for all columns in each pass over the matrix, which SciPy's cannot do."""
    solution, residual = np.zeros_like(columns, order="C"), columns.copy()
    direction = residual / diagonal[:, None]
    size = np.einsum("pd,pd->d", residual, direction)
    enough = tolerance**2 * size
    for _ in range(_MOST_ITERATIONS):
        if (size <= enough).all():
            break
        moved = times(direction)
        length = size / np.einsum("pd,pd->d", direction, moved).clip(1e-300)
        solution += length * direction
        residual -= length * moved
        scaled = np.divide(residual, diagonal[:, None], out=moved)
        size, before = np.einsum("pd,pd->d", residual, scaled), size
        direction *= size / before.clip(1e-300)
        direction += scaled
    return solution
