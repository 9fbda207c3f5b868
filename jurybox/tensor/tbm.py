"""The tensor block model (Wang and Zeng 2019), which is the baseline."""

from collections.abc import Sequence

import numpy as np

from jurybox.tensor.blocks import Blocks, cluster_means, costs
from jurybox.tensor.modes import Slices, one_hot
from jurybox.tensor.pam import Solution

_ROUNDS = 50
_K_MEANS_ROUNDS = 3
_K_MEANS_TRIES = 4


def fit_tbm(blocks: Blocks, clusters: Sequence[int], seed: int, starts: int = 10) -> Solution:
    """A cluster's medoid is the slice nearest to its mean."""
    random = np.random.default_rng(seed)
    fits = (
        alternate(blocks, [k_means(*both, random) for both in zip(blocks.slices, clusters, strict=True)])
        for _ in range(starts)
    )
    loss, labels = min(fits, key=lambda fit: fit[0])
    medoids = []
    for slices, own in zip(blocks.slices, labels, strict=True):
        members = one_hot(own)
        distances = slices.distances_from_means(members)
        medoids.append(np.where(members, distances, np.inf).argmin(1))
    return Solution(medoids, labels, loss)


def k_means(slices: Slices, count: int, random: np.random.Generator) -> np.ndarray:
    """The best of a few tries, since a start is good only if every mode's is."""
    return min((_lloyd(slices, count, random) for _ in range(_K_MEANS_TRIES)), key=lambda fit: fit[0])[1]


def _lloyd(slices: Slices, count: int, random: np.random.Generator) -> tuple[float, np.ndarray]:
    distances = [slices.distances_from(int(random.integers(len(slices))))]
    while len(distances) < count:
        weights = np.min(distances, axis=0) + 1e-300
        distances.append(slices.distances_from(random.choice(len(slices), p=weights / weights.sum())))
    labels = _cheapest(np.stack(distances, 1))
    for _ in range(_K_MEANS_ROUNDS):
        matrix = slices.distances_from_means(one_hot(labels)).T
        labels = _cheapest(matrix)
    return matrix.min(1).sum(), labels


def alternate(blocks: Blocks, labels: list[np.ndarray]) -> tuple[float, list[np.ndarray]]:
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
