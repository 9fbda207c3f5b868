"""Clustering every mode of a tensor at once, around real examples."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from jurybox.errors import InputError, suggest
from jurybox.mapping import Map
from jurybox.tensor import counts as counting
from jurybox.tensor import pam, tbm
from jurybox.tensor.blocks import Blocks, cluster_means
from jurybox.tensor.completion import Completion, complete
from jurybox.tensor.meaning import make_typical
from jurybox.tensor.modes import other_modes
from jurybox.tensor.stability import stability
from jurybox.tensor.swaps import Spread

METHODS = ("pam", "paper", "tbm")


@dataclass(frozen=True)
class Clustering:
    medoids: list[np.ndarray]  # For each mode, each cluster's medoid.
    labels: list[np.ndarray]  # For each mode, each item's cluster.
    rmse_m: float  # Of the known cells against their medoid cells.
    rmse_c: float  # Against their block means.
    rmse_m_by_scores: float  # Before any medoid was exchanged for its meaning.
    bic: list[list[float]] | None  # With "auto": for each mode, of 1, 2, ... clusters.
    completion: Completion | None  # Where cells are missing.
    _resampling: tuple[Blocks, pam.Solution, bool, int] = field(repr=False)

    @cached_property
    def stability(self) -> list[np.ndarray]:
        """For each mode, the share of resamples in which each item stays in its cluster."""
        return stability(*self._resampling)


def multiway_pam(
    array: ArrayLike,
    clusters: Sequence[int] | str = "auto",
    *,
    method: str = "pam",
    seed: int = 0,
    embeddings: Mapping[int, np.ndarray] | None = None,
    slack: float = 0.02,
    map_parts: Map = map,
    parts: int = 1,
) -> Clustering:
    """Cluster an array of two or more modes, with NaN for missing cells.

    With `embeddings` [item, feature] for some modes, medoids are also typical in meaning, and RMSE-M may
    rise by the share `slack`. Each swap search is cut into `parts` and run through `map_parts`; neither
    changes the result.
    """
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}. {suggest(method, METHODS)}")
    values, is_whole = _checked(array)
    is_auto = isinstance(clusters, str) and clusters == "auto"
    counts = [] if is_auto else _checked_counts(clusters, values.shape)
    completion, bic = None if is_whole else complete(values, seed), None
    blocks = Blocks(values, completion.values if completion else None)
    if is_auto:
        index = counting.sample_of_items(values.shape, seed)
        choice = counting.choose_counts(
            Blocks(values[index], completion.values[index] if completion else None), seed
        )
        counts, bic = list(choice.counts), choice.bic
    solution = _search(blocks, counts, method, seed, Spread(map_parts, parts))

    def rmse(block_values: np.ndarray) -> float:
        return math.sqrt(blocks.squared_error(solution.labels, block_values) / blocks.known_cells)

    rmse_m = by_scores = rmse(blocks.filled[np.ix_(*solution.medoids)])
    rmse_c = rmse(cluster_means(*blocks.slice_sums(0, solution.labels), solution.labels[0]).reshape(counts))
    resampling = blocks, solution, method == "tbm", seed
    if embeddings:
        solution = make_typical(blocks, solution, _checked_embeddings(embeddings, values.shape), slack)
        rmse_m = rmse(blocks.filled[np.ix_(*solution.medoids)])
    labels = [np.argsort(np.argsort(own))[old] for own, old in zip(*solution[:2], strict=True)]
    return Clustering(
        [*map(np.sort, solution.medoids)], labels, rmse_m, rmse_c, by_scores, bic, completion, resampling
    )


def _search(blocks: Blocks, counts: Sequence[int], method: str, seed: int, spread: Spread) -> pam.Solution:
    if method == "tbm":
        return tbm.fit_tbm(blocks, counts, seed)
    random = np.random.default_rng(seed)
    solution = pam.swap(blocks, pam.build(blocks, counts), spread, random)
    return pam.restart(blocks, solution, spread, random) if method == "pam" else solution


def _checked_embeddings(given: Mapping[int, np.ndarray], shape: tuple[int, ...]) -> dict[int, np.ndarray]:
    embeddings = {mode: np.asarray(own, float) for mode, own in given.items()}
    for mode, own in embeddings.items():
        if mode not in range(len(shape)) or own.shape[:-1] != (shape[mode],) or not np.isfinite(own).all():
            raise InputError(
                f"The embeddings of mode {mode} must be one row of numbers for each of its items."
            )
    return embeddings


def _checked(array: ArrayLike) -> tuple[np.ndarray, bool]:
    """Also says whether every cell is known."""
    try:
        values: np.ndarray = np.ma.filled(np.ma.asarray(array, dtype=float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"The tensor must hold numbers: {error}") from error
    if values.ndim < 2 or not values.size:
        raise InputError(
            f"The tensor needs two or more modes that are not empty; its shape is {values.shape}."
        )
    if np.isfinite(np.vdot(values, values)):
        return values, True
    if np.isinf(values).any() or np.nanmax(np.abs(values), initial=0) > 1e100:
        raise InputError("The tensor holds an infinite or enormous value. Use NaN for a missing cell.")
    missing = np.isnan(values)
    for mode in range(values.ndim):
        if (unknown := missing.all(other_modes(values, mode))).any():
            raise InputError(
                f"Item {unknown.argmax()} of mode {mode} has no score, so it cannot be clustered."
            )
    return values, False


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
