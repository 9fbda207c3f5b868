"""The tensor block model (Wang and Zeng 2019), which is the baseline, and cluster counts by its BIC."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from jurybox.tensor.blocks import Blocks, cluster_means, costs, one_hot
from jurybox.tensor.pam import Solution

MOST_AUTOMATIC_CLUSTERS = 10
_ROUNDS = 50
_K_MEANS_ROUNDS = 3
_K_MEANS_TRIES = 4


def fit_tbm(blocks: Blocks, clusters: Sequence[int], seed: int, starts: int = 10) -> Solution:
    """A cluster's medoid is the slice nearest to its mean."""
    random = np.random.default_rng(seed)
    fits = (
        _alternate(blocks, [_k_means(blocks, mode, count, random) for mode, count in enumerate(clusters)])
        for _ in range(starts)
    )
    loss, labels = min(fits, key=lambda fit: fit[0])
    medoids = []
    for slices, own in zip(blocks.slices, labels, strict=True):
        members = one_hot(own)
        means = members @ slices / members.sum(1, keepdims=True)
        distances = np.einsum("ij,ij->i", slices, slices) - 2 * means @ slices.T
        medoids.append(np.where(members, distances, np.inf).argmin(1))
    return Solution(medoids, labels, loss)


def choose_clusters(blocks: Blocks, seed: int) -> tuple[int, ...]:
    """Search one mode's count at a time for the least BIC. A mode gets at most half as many as its items."""
    most = [min(MOST_AUTOMATIC_CLUSTERS, math.ceil(size / 2)) for size in blocks.shape]

    @cache
    def start(mode: int, count: int, number: int) -> np.ndarray:
        return _k_means(blocks, mode, count, np.random.default_rng([seed, mode, count, number]))

    @cache
    def bic(counts: tuple[int, ...]) -> float:
        loss = min(_alternate(blocks, [start(*both, n) for both in enumerate(counts)])[0] for n in range(3))
        parameters = math.prod(counts) + sum(
            d * math.log(c) for d, c in zip(blocks.shape, counts, strict=True)
        )
        penalty = sum(map(math.log, blocks.shape)) / blocks.known_cells
        return math.log(max(loss, blocks.tolerance, 1e-300)) + penalty * parameters

    best, before = tuple(min(3, limit) for limit in most), None
    while best != before:
        before = best
        for mode, limit in enumerate(most):
            best = min(((*best[:mode], count, *best[mode + 1 :]) for count in range(1, limit + 1)), key=bic)
    return best


def _k_means(blocks: Blocks, mode: int, count: int, random: np.random.Generator) -> np.ndarray:
    """The best of a few tries, since a start is good only if every mode's is."""
    fits = (_lloyd(blocks, mode, count, random) for _ in range(_K_MEANS_TRIES))
    return min(fits, key=lambda fit: fit[0])[1]


def _lloyd(blocks: Blocks, mode: int, count: int, random: np.random.Generator) -> tuple[float, np.ndarray]:
    slices = blocks.slices[mode]
    distances = [blocks.distances(mode, int(random.integers(len(slices))))]
    while len(distances) < count:
        weights = np.min(distances, axis=0) + 1e-300
        distances.append(blocks.distances(mode, random.choice(len(slices), p=weights / weights.sum())))
    labels = _cheapest(np.stack(distances, 1))
    ones = np.ones((1, slices.shape[1]))
    for _ in range(_K_MEANS_ROUNDS):
        members = one_hot(labels)
        matrix = costs(slices, ones, members @ slices / members.sum(1, keepdims=True))
        labels = _cheapest(matrix)
    return matrix.min(1).sum(), labels


def _alternate(blocks: Blocks, labels: list[np.ndarray]) -> tuple[float, list[np.ndarray]]:
    loss = np.inf
    for _ in range(_ROUNDS):
        before = loss
        for mode in range(len(labels)):
            sums, counts = blocks.slice_sums(mode, labels)
            matrix = costs(sums, counts, cluster_means(sums, counts, labels[mode]))
            labels[mode] = _cheapest(matrix)
        loss = blocks.squares + matrix[np.arange(len(matrix)), labels[-1]].sum()
        if loss >= before - blocks.tolerance:
            break
    return loss, labels


def _cheapest(matrix: np.ndarray) -> np.ndarray:
    """Each row's cheapest column. A cluster left empty takes the row that loses least by moving."""
    labels, count = matrix.argmin(1), matrix.shape[1]
    for empty in np.flatnonzero(np.bincount(labels, minlength=count) == 0):
        has_company = np.bincount(labels, minlength=count)[labels] > 1
        labels[np.where(has_company, matrix[:, empty] - matrix.min(1), np.inf).argmin()] = empty
    return labels
