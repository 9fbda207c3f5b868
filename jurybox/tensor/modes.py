"""Products along one mode of a tensor. None unfolds it, since that would copy it."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

_MOST_MOVED = 0.2  # Of a mode's items; beyond it, pooling anew is quicker than correcting.


class Slices:
    """The slices of one mode, as vectors."""

    def __init__(self, tensor: np.ndarray, mode: int) -> None:
        self.first = np.moveaxis(tensor, mode, 0)
        self._around = tensor.reshape(math.prod(tensor.shape[:mode]), tensor.shape[mode], -1)

    def __len__(self) -> int:
        return len(self.first)

    @cached_property
    def norms(self) -> np.ndarray:
        around = self._around
        if around.shape[2] < 32:  # Too short for a dot product each.
            flat = around.reshape(len(around), -1)
            return np.einsum("ij,ij->j", flat, flat).reshape(len(self), -1).sum(1)
        return np.vecdot(around, around).sum(0)

    def means(self, members: np.ndarray) -> np.ndarray:
        """[before, cluster, after] from [cluster, item]."""
        return pool(self._around, 1, members / members.sum(1, keepdims=True))

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Squared, [point, item], from points [before, point, after]."""
        around = self._around
        if around.shape[2] == 1:
            products = points[:, :, 0].T @ around[:, :, 0]
        else:
            products = (points @ around.transpose(0, 2, 1)).sum(0)
        return np.maximum(self.norms + np.einsum("ijk,ijk->j", points, points)[:, None] - 2 * products, 0)

    def distances_from(self, item: int) -> np.ndarray:
        return self.distances(np.ascontiguousarray(self._around[:, item : item + 1]))[0]


class Pools:
    """A tensor's sums over clusters. Those over its longest modes are kept, and corrected as items move."""

    def __init__(self, tensor: np.ndarray) -> None:
        self.tensor = tensor
        self._longest = sorted(range(tensor.ndim), key=lambda mode: -tensor.shape[mode])[:2]
        self._kept: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def of(self, mode: int, labels: Sequence[np.ndarray]) -> np.ndarray:
        """[item of `mode`, block of the other modes]."""
        first = self._longest[self._longest[0] == mode]
        rest = {other: one_hot(own) for other, own in enumerate(labels) if other not in (mode, first)}
        return pool_rest(self._pooled(first, labels[first]), mode, rest)

    def _pooled(self, mode: int, labels: np.ndarray) -> np.ndarray:
        before, pooled = self._kept.get(mode, (labels, None))
        moved, count = np.flatnonzero(labels != before), labels.max() + 1
        if pooled is None or pooled.shape[mode] != count or len(moved) > _MOST_MOVED * len(labels):
            pooled = pool(self.tensor, mode, one_hot(labels))
        elif len(moved):
            change = one_hot(labels[moved], count) - one_hot(before[moved], count)
            pooled = pooled + pool(self.tensor.take(moved, mode), mode, change)
        self._kept[mode] = labels.copy(), pooled
        return pooled


def pool(tensor: np.ndarray, mode: int, members: np.ndarray) -> np.ndarray:
    """Replace a mode's items by their weighted sums [cluster, item]."""
    before, after = tensor.shape[:mode], tensor.shape[mode + 1 :]
    if math.prod(after) > 1:
        pooled = members @ tensor.reshape(math.prod(before), -1, math.prod(after))
    else:
        pooled = tensor.reshape(math.prod(before), -1) @ members.T
    return pooled.reshape(*before, -1, *after)


def pool_rest(tensor: np.ndarray, kept_mode: int, members: Mapping[int, np.ndarray]) -> np.ndarray:
    for mode in sorted(members, key=lambda mode: -members[mode].shape[1]):  # The longest shrinks it most.
        tensor = pool(tensor, mode, members[mode])
    return unfold(tensor, kept_mode)


def one_hot(labels: np.ndarray, count: int | None = None) -> np.ndarray:
    return (np.arange(count or labels.max() + 1)[:, None] == labels).astype(float)


def unfold(tensor: np.ndarray, mode: int) -> np.ndarray:
    order = (mode, *range(mode), *range(mode + 1, tensor.ndim))
    return tensor.transpose(order).reshape(tensor.shape[mode], -1)
