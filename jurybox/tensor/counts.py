"""Choosing cluster counts by the tensor block model's BIC (Wang and Zeng 2019)."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from jurybox.tensor.blocks import Blocks
from jurybox.tensor.modes import Slices
from jurybox.tensor.tbm import alternate, k_means

MOST_CLUSTERS = 10
MOST_CELLS = 500_000  # Of a larger tensor, a sample of the longest modes' items is used.
_STARTS = 3


class Choice(NamedTuple):
    counts: tuple[int, ...]
    bic: list[
        list[float]
    ]  # For each mode, of 1, 2, ... clusters, with the other modes at their chosen counts.


def choose_counts(blocks: Blocks, seed: int) -> Choice:
    """Search one mode's count at a time for the least BIC. A mode gets at most half as many as its items."""
    most = [min(MOST_CLUSTERS, math.ceil(size / 2)) for size in blocks.shape]
    coordinates = [own.coordinates(MOST_CLUSTERS, np.random.default_rng(seed)) for own in blocks.slices]

    @cache
    def start(mode: int, count: int, number: int) -> np.ndarray:
        # Among noisy slices themselves, k-means tends to give single items clusters of their own.
        return k_means(
            Slices(np.ascontiguousarray(coordinates[mode][:, :count]), 0),
            count,
            np.random.default_rng([seed, mode, count, number]),
        )

    @cache
    def bic(counts: tuple[int, ...]) -> float:
        loss = min(
            alternate(blocks, [start(*both, n) for both in enumerate(counts)])[0] for n in range(_STARTS)
        )
        parameters = math.prod(counts) + sum(
            d * math.log(c) for d, c in zip(blocks.shape, counts, strict=True)
        )
        penalty = sum(map(math.log, blocks.shape)) / blocks.known_cells
        return math.log(max(loss, 100 * blocks.tolerance, 1e-300)) + penalty * parameters

    def along(mode: int) -> list[tuple[int, ...]]:
        return [(*best[:mode], count, *best[mode + 1 :]) for count in range(1, most[mode] + 1)]

    best, before = tuple(min(3, limit) for limit in most), None
    while best != before:
        before = best
        for mode in range(len(most)):
            best = min(along(mode), key=bic)
    return Choice(best, [[*map(bic, along(mode))] for mode in range(len(most))])


def sample_of_items(shape: tuple[int, ...], seed: int) -> tuple[np.ndarray, ...]:
    """An index that keeps about `MOST_CELLS`."""
    sizes, random = list(shape), np.random.default_rng(seed)
    while math.prod(sizes) > MOST_CELLS and max(sizes) > 2 * MOST_CLUSTERS:
        sizes[sizes.index(max(sizes))] = max(sizes) * 9 // 10
    return np.ix_(
        *(np.sort(random.choice(whole, size, False)) for whole, size in zip(shape, sizes, strict=True))
    )
