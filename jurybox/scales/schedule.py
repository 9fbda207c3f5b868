"""The paper's method: each object meets K opponents on each axis, before a panel (arXiv 2609.33282)."""

from collections.abc import Sequence

import numpy as np

from jurybox.scales.calls import Field


def schedule(field: Field, opponents: int, seed: int, wanted: int | None = None) -> np.ndarray:
    """Pairs [pair, 2] of objects in playing order.

    Objects from position `wanted` on only fill small pools, and never meet each other.
    """
    random = np.random.default_rng(seed)
    parts = [np.empty((0, 2), int)]
    for axis in field.axes:
        parts += [_pool_pairs(random.permutation(pool), opponents, random) for pool in pools_of(axis)]
    pairs = random.permutation(np.concatenate(parts))
    looks = field.looks[pairs]
    return pairs[(looks[:, 0] != looks[:, 1]) & (pairs.min(1) < (wanted or len(field.looks)))]


def pools_of(axis: np.ndarray) -> Sequence[np.ndarray]:
    """Those with two objects or more. An object whose pool is -1 takes no part."""
    order = np.flatnonzero((axis >= 0) & (np.bincount(axis + 1)[axis + 1] > 1))
    order = order[np.argsort(axis[order], kind="stable")]
    return np.split(order, np.flatnonzero(np.diff(axis[order])) + 1) if len(order) else []


def is_open(shares: np.ndarray, judges_left: int) -> np.ndarray:
    """Whether the judges left could change a pair's majority, from [criterion, pair, judge so far]."""
    return (np.abs(np.nansum(2 * shares - 1, 2)) <= judges_left).any(0)


def _pool_pairs(ring: np.ndarray, opponents: int, random: np.random.Generator) -> np.ndarray:
    """Pair each seat of a ring with those at a few fixed distances.

    Distance 1 connects the pool, distinct distances repeat no pair, and each distance shows every
    object once on each side. An odd count adds the opposite seat, which an odd ring cannot give to all.
    """
    size = len(ring)
    opponents = min(opponents, size - 1)
    farther = np.arange(2, (size - 1) // 2 + 1 - (opponents % 2 and size % 2))
    distances = [1, *random.choice(farther, max(opponents // 2 - 1, 0), replace=False)][: opponents // 2]
    pairs = [np.stack([ring, np.roll(ring, -distance)], 1) for distance in distances]
    half = size // 2 if opponents % 2 else 0
    return np.concatenate([*pairs, np.stack([ring[:half], ring[half : 2 * half]], 1)])
