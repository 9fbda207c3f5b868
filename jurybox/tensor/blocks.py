"""Sums over the blocks that clusters cut a tensor into. Every loss here is computed from them."""

import math
from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np

from jurybox.tensor.completion import complete

Labels = Sequence[np.ndarray]  # For each mode, each item's cluster. No cluster is empty.


class Blocks:
    """A tensor, centred for precision. Missing cells add to no sum, and are predicted only as stand-ins."""

    def __init__(self, values: np.ndarray) -> None:
        known = ~np.isnan(values)
        self.shape = values.shape
        self.known_cells = int(known.sum())
        self.filled = np.ascontiguousarray(complete(values) - np.nanmean(values))
        self._known = None if self.known_cells == values.size else np.ascontiguousarray(known, float)
        self._observed = self.filled if self._known is None else self.filled * self._known
        self.squares = float(np.vdot(self._observed, self._observed))
        # Losses closer than this are equal, so rounding never decides between two exchanges.
        self.tolerance = 1e-11 * self.squares

    def slice_sums(self, mode: int, labels: Labels) -> tuple[np.ndarray, np.ndarray]:
        """Sums and counts [item, block] of each slice's known cells in the other modes' blocks.

        With no cell missing, all slices have the same counts, and these have one row.
        """
        sums = _pool(self._observed, mode, labels)
        if self._known is not None:
            return sums, _pool(self._known, mode, labels)
        sizes = [np.bincount(own) for other, own in enumerate(labels) if other != mode]
        return sums, reduce(np.multiply.outer, sizes).reshape(1, -1).astype(float)

    def stand_ins(self, mode: int, medoids: Sequence[np.ndarray]) -> np.ndarray:
        """Each slice's cells [item, block] at the other modes' medoids."""
        index = [np.arange(self.shape[mode]) if other == mode else own for other, own in enumerate(medoids)]
        return unfold(self.filled[np.ix_(*index)], mode)

    def squared_error(self, labels: Labels, block_values: np.ndarray) -> float:
        """Cell by cell, which unlike a difference of sums is exact for a perfect fit."""
        errors = block_values[np.ix_(*labels)] - self.filled
        errors = errors if self._known is None else errors * self._known
        return float(np.vdot(errors, errors))

    def distances(self, mode: int, item: int) -> np.ndarray:
        """Squared distances from one slice to every slice of its mode."""
        slices, norms = self.slices[mode], self._norms[mode]
        return np.maximum(norms + norms[item] - 2 * slices @ slices[item], 0)

    @cached_property
    def slices(self) -> list[np.ndarray]:
        return [unfold(self.filled, mode) for mode in range(len(self.shape))]

    @cached_property
    def _norms(self) -> list[np.ndarray]:
        return [np.einsum("ij,ij->i", slices, slices) for slices in self.slices]


def costs(sums: np.ndarray, counts: np.ndarray, stand_ins: np.ndarray) -> np.ndarray:
    """[i, j]: the squared error of slice i under row j of `stand_ins`, less a constant for i."""
    matrix = sums @ (-2 * stand_ins.T)
    matrix += counts @ np.square(stand_ins.T)
    return matrix


def cluster_means(sums: np.ndarray, counts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Block means [cluster, block]; the tensor's mean where a block has no known cell."""
    members = one_hot(labels)
    return (members @ sums) / np.maximum(members @ np.broadcast_to(counts, sums.shape), 1)


def one_hot(labels: np.ndarray) -> np.ndarray:
    return (np.arange(labels.max() + 1)[:, None] == labels).astype(float)


def first_least(values: np.ndarray, tolerance: float) -> np.ndarray:
    """Along the last axis, the first position within `tolerance` of the least."""
    return (values <= values.min(-1, keepdims=True) + tolerance).argmax(-1)


def unfold(tensor: np.ndarray, mode: int) -> np.ndarray:
    return np.moveaxis(tensor, mode, 0).reshape(tensor.shape[mode], -1)


def _pool(tensor: np.ndarray, kept_mode: int, labels: Labels) -> np.ndarray:
    # Largest mode first: it shrinks the tensor most. Reshaping around a mode copies nothing.
    for mode in sorted(set(range(tensor.ndim)) - {kept_mode}, key=lambda mode: -len(labels[mode])):
        before, after, members = tensor.shape[:mode], tensor.shape[mode + 1 :], one_hot(labels[mode])
        if after:
            pooled = members @ tensor.reshape(math.prod(before), -1, math.prod(after))
        else:
            pooled = tensor.reshape(math.prod(before), -1) @ members.T
        tensor = pooled.reshape(*before, -1, *after)
    return unfold(tensor, kept_mode)
