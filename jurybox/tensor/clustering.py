"""Clustering every mode of a tensor at once, around real examples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from jurybox.errors import InputError, suggest
from jurybox.mapping import Map
from jurybox.tensor import pam, tbm
from jurybox.tensor.blocks import Blocks, cluster_means

METHODS = ("pam", "paper", "tbm")


@dataclass(frozen=True)
class Clustering:
    medoids: list[np.ndarray]  # For each mode, each cluster's medoid.
    labels: list[np.ndarray]  # For each mode, each item's cluster.
    rmse_m: float  # Of the known cells against their medoid cells.
    rmse_c: float  # Against their block means.


def multiway_pam(
    array: ArrayLike,
    clusters: Sequence[int] | str = "auto",
    *,
    method: str = "pam",
    seed: int = 0,
    map_parts: Map = map,
    parts: int = 1,
) -> Clustering:
    """Cluster an array of two or more modes, with NaN for missing cells.

    Each swap search is cut into `parts` and run through `map_parts`; neither changes the result.
    """
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}. {suggest(method, METHODS)}")
    blocks = Blocks(_checked(array))
    counts = (
        tbm.choose_clusters(blocks, seed) if isinstance(clusters, str) and clusters == "auto" else clusters
    )
    counts = _checked_counts(counts, blocks.shape)
    if method == "tbm":
        solution = tbm.fit_tbm(blocks, counts, seed)
    else:
        solution = pam.swap(blocks, pam.build(blocks, counts), map_parts, parts)
        if method == "pam":
            solution = pam.restart(blocks, solution, seed, map_parts, parts)
    medoids = [np.sort(own) for own in solution.medoids]
    labels = [
        np.argsort(np.argsort(own))[old] for own, old in zip(solution.medoids, solution.labels, strict=True)
    ]
    means = cluster_means(*blocks.slice_sums(0, labels), labels[0]).reshape(counts)
    errors = (blocks.squared_error(labels, values) for values in (blocks.filled[np.ix_(*medoids)], means))
    return Clustering(medoids, labels, *(math.sqrt(error / blocks.known_cells) for error in errors))


def _checked(array: ArrayLike) -> np.ndarray:
    try:
        values: np.ndarray = np.ma.filled(np.ma.asarray(array, dtype=float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"The tensor must hold numbers: {error}") from error
    if values.ndim < 2 or not values.size:
        raise InputError(
            f"The tensor needs two or more modes that are not empty; its shape is {values.shape}."
        )
    if np.isinf(values).any():
        raise InputError("The tensor holds an infinite value. Use NaN for a missing cell.")
    missing = np.isnan(values)
    for mode in range(values.ndim):
        if (unknown := missing.all(tuple(set(range(values.ndim)) - {mode}))).any():
            raise InputError(
                f"Item {unknown.argmax()} of mode {mode} has no score, so it cannot be clustered."
            )
    return values


def _checked_counts(counts: Sequence[int] | str, shape: tuple[int, ...]) -> list[int]:
    if np.shape(counts) != (len(shape),):
        raise InputError(
            f"Give one cluster count for each of the {len(shape)} modes, or 'auto'; got {counts!r}."
        )
    for position, (count, size) in enumerate(zip(counts, shape, strict=True), 1):
        if count not in range(1, size + 1):
            raise InputError(
                f"Cluster count number {position} is {count}, but its mode has {size} items. "
                f"Choose from 1 to {size}."
            )
    return [int(count) for count in counts]
