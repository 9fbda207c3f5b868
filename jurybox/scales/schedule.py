"""The paper's sparse schedule: each object meets K opponents on each axis (arXiv 2609.33282)."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np


def schedule(axes: Sequence[Sequence[Hashable]], opponents: int, seed: int) -> np.ndarray:
    """Pairs [pair, 2] of objects in playing order. An axis gives each object the pool that it plays in."""
    random = np.random.default_rng(seed)
    pairs = [np.empty((0, 2), int)]
    for axis in axes:
        pools = defaultdict(list)
        for position, pool in enumerate(axis):
            pools[pool].append(position)
        pairs += [_pool_pairs(random.permutation(pool), opponents, random) for pool in pools.values()]
    return random.permutation(np.concatenate(pairs))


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
