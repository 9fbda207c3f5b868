"""Sums over the blocks that clusters cut a tensor into. Every loss here is computed from them."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from jurybox.tensor.modes import Pools, Slices, one_hot, pool_rest, unfold

Labels = Sequence[np.ndarray]  # For each mode, each item's cluster. No cluster is empty.
_CELLS_AT_A_TIME = 1 << 16


class Blocks:
    """Missing cells add to no sum, and their predictions serve only as stand-ins."""

    def __init__(self, values: np.ndarray, filled: np.ndarray | None = None) -> None:
        """`filled` is needed where `values` has missing cells. A whole tensor is rarely copied."""
        self.shape, self.known_cells = values.shape, values.size
        self.filled = self._observed = np.ascontiguousarray(values)
        self._known: Pools | None = None
        if filled is not None:
            known = np.ascontiguousarray(~np.isnan(values), float)
            self.filled = np.ascontiguousarray(filled - np.nanmean(values))
            self._observed, self._known, self.known_cells = (
                self.filled * known,
                Pools(known),
                int(known.sum()),
            )
        elif abs((sample := self.filled.ravel()[:: values.size // 1000 + 1]).mean()) > 10 * sample.std():
            self.filled = self._observed = self.filled - sample.mean()  # Else differences would drown.
        self._sums = Pools(self._observed)
        self.slices = [Slices(self.filled, mode) for mode in range(values.ndim)]
        self.squares = float(np.vdot(self._observed, self._observed))
        # Losses closer than this are equal, so rounding never decides between two exchanges.
        self.tolerance = 1e-12 * self.squares

    def slice_sums(self, mode: int, labels: Labels) -> tuple[np.ndarray, np.ndarray]:
        """Sums and counts [item, block] of each slice's known cells in the other modes' blocks.

        With no cell missing, all slices have the same counts, and these have one row.
        """
        sums = self._sums.of(mode, labels)
        if self._known:
            return sums, self._known.of(mode, labels)
        return sums, _block_sizes([np.bincount(own) for other, own in enumerate(labels) if other != mode])

    def weighted_sums(self, mode: int, members: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """As `slice_sums`, with each mode's items weighted [cluster, item]."""
        others = {other: own for other, own in enumerate(members) if other != mode}
        sums = pool_rest(self._observed, mode, others)
        if self._known:
            return sums, pool_rest(self._known.tensor, mode, others)
        return sums, _block_sizes([own.sum(1) for own in others.values()])

    def stand_ins(self, mode: int, medoids: Sequence[np.ndarray]) -> np.ndarray:
        """Each slice's cells [item, block] at the other modes' medoids."""
        index: list[slice | np.ndarray] = [slice(None), *np.ix_(*medoids[:mode], *medoids[mode + 1 :])]
        return self.slices[mode].first[tuple(index)].reshape(self.shape[mode], -1)

    def squared_error(self, labels: Labels, block_values: np.ndarray) -> float:
        sums, counts = self.slice_sums(0, labels)
        own = unfold(block_values, 0)[labels[0]]
        error = self.squares + float(np.vdot(own, counts * own - 2 * sums))
        return error if error > 1e6 * self.tolerance else self._error_by_cell(labels, block_values)

    def _error_by_cell(self, labels: Labels, block_values: np.ndarray) -> float:
        """A difference of sums is not exact for a fit that is nearly perfect."""
        rows, error = max(_CELLS_AT_A_TIME // math.prod(self.shape[1:]), 1), 0.0
        for start in range(0, self.shape[0], rows):
            part = slice(start, start + rows)
            errors = block_values[np.ix_(labels[0][part], *labels[1:])] - self.filled[part]
            errors *= self._known.tensor[part] if self._known else 1
            error += float(np.vdot(errors, errors))
        return error


def costs(sums: np.ndarray, counts: np.ndarray, stand_ins: np.ndarray) -> np.ndarray:
    """[i, j]: the squared error of slice i under row j of `stand_ins`, less a constant for i."""
    matrix = sums @ (-2 * stand_ins.T)
    matrix += counts @ np.square(stand_ins.T)
    return matrix


def cluster_means(sums: np.ndarray, counts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Block means [cluster, block]; the tensor's mean where a block has no known cell."""
    members = one_hot(labels)
    return (members @ sums) / np.maximum(cluster_counts(counts, members), 1)


def cluster_counts(counts: np.ndarray, members: np.ndarray) -> np.ndarray:
    return members @ counts if len(counts) > 1 else members.sum(1, keepdims=True) * counts


def first_least(values: np.ndarray, tolerance: float) -> np.ndarray:
    """Along the first axis, the first position within `tolerance` of the least."""
    return (values <= values.min(0) + tolerance).argmax(0)


def _block_sizes(sizes: Sequence[np.ndarray]) -> np.ndarray:
    return reduce(np.multiply.outer, sizes).reshape(1, -1).astype(float)
