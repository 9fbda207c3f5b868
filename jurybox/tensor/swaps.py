"""One mode's swap search on the cost matrix, a partition of its columns at a time.

Each item's nearest and second-nearest medoid price every exchange at once, as in FastPAM (Schubert and
Rousseeuw). Here costs are not symmetric, and a medoid stays in its own cluster even where another is cheaper.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from jurybox.mapping import Map
from jurybox.tensor.blocks import cluster_counts, costs, first_least
from jurybox.tensor.modes import one_hot

MOST_ITEMS_ALL_TRIED = 5000  # In a longer mode, exchanges are tried with a sample of its items.
_RANDOM_CANDIDATES, _CANDIDATES_A_CLUSTER = 192, 12
_TILE_COLUMNS, _TILE_ROWS = 256, 128  # A tile of costs stays in the processor's cache.


class Assignment(NamedTuple):
    medoids: np.ndarray
    labels: np.ndarray
    cost: np.ndarray  # Of each item at its own medoid.
    fallback: np.ndarray  # Its least cost at any other.


class Spread(NamedTuple):
    """How a search is shared out. Neither field changes the result."""

    map_parts: Map = map
    parts: int = 1


@dataclass(frozen=True)
class ModeSearch:
    """All that a search needs while the other modes stand still: three arrays of [item, block]."""

    sums: np.ndarray
    counts: np.ndarray
    stand_ins: np.ndarray
    tolerance: float

    def assign(self, medoids: np.ndarray) -> Assignment:
        matrix = np.ascontiguousarray(costs(self.sums, self.counts, self.stand_ins[medoids]).T)
        items = np.arange(len(self.sums))
        labels = first_least(matrix, self.tolerance / len(items))
        labels[medoids] = np.arange(len(medoids))
        cost = matrix[labels, items]
        matrix[labels, items] = np.inf
        return Assignment(medoids, labels, cost, matrix.min(0))

    def best_exchange(self, medoids: np.ndarray, spread: Spread, random: np.random.Generator) -> Assignment:
        """The assignment after the best exchange, or with the same medoids if none lowers the loss."""
        current = self.assign(medoids)
        candidates = self._candidates(current, random)
        parts = (
            np.array_split(candidates, min(spread.parts, len(candidates)))
            if spread.parts > 1
            else [candidates]
        )
        losses = np.concatenate(list(spread.map_parts(partial(self.exchange_losses, current), parts)))
        losses[medoids[current.labels[candidates]] == candidates] = np.inf
        place, slot = divmod(int(first_least(losses.ravel(), self.tolerance)), len(medoids))
        if losses[place, slot] >= current.cost.sum() - self.tolerance:
            return current
        return self.assign(np.where(np.arange(len(medoids)) == slot, candidates[place], medoids))

    def costs_as_medoid(self, labels: np.ndarray) -> np.ndarray:
        """For each item, what its cluster would cost with it as the medoid, if no item moved."""
        members = one_hot(labels)
        linear = self.stand_ins @ (members @ self.sums).T
        square = np.einsum(
            "ib,ib,kb->ik", self.stand_ins, self.stand_ins, cluster_counts(self.counts, members)
        )
        return (square - 2 * linear)[np.arange(len(labels)), labels]

    def exchange_losses(self, current: Assignment, candidates: np.ndarray) -> np.ndarray:
        """[candidate, slot]: the loss once that candidate takes that medoid's place. One task's work."""
        medoids, offers = current.medoids, self.stand_ins[candidates]
        left, right = self._factors(offers)
        followers = one_hot(current.labels)
        followers[:, medoids] = 0
        # Each cluster's cost if its medoid stays, and if it goes.
        stays, goes = np.zeros((2, len(medoids), len(candidates)))
        stays += current.cost[medoids, None]
        for first in range(0, len(candidates), _TILE_COLUMNS):
            columns = slice(first, first + _TILE_COLUMNS)
            prices = np.ascontiguousarray(right[columns].T)
            for start in range(0, len(self.sums), _TILE_ROWS):
                rows = slice(start, start + _TILE_ROWS)
                offered = left[rows] @ prices
                np.minimum(offered, current.fallback[rows, None], out=offered)
                goes[:, columns] += followers[:, rows] @ offered
                np.minimum(offered, current.cost[rows, None], out=offered)
                stays[:, columns] += followers[:, rows] @ offered
        goes += np.minimum(left[medoids] @ right.T, current.fallback[medoids, None])
        # A candidate joins its own cluster, even where another would be cheaper.
        itself = np.vecdot(left[candidates], right)
        own = current.labels[candidates], np.arange(len(candidates))
        stays[own] += np.maximum(itself - current.cost[candidates], 0)
        goes[own] += np.maximum(itself - current.fallback[candidates], 0)
        return (stays.sum(0) - stays + goes).T

    def _factors(self, offers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The costs as one product, of [item, term] and [candidate, term]."""
        counts, squares = self.counts, np.square(offers)
        if len(counts) == 1:
            counts, squares = np.ones((len(self.sums), 1)), squares @ counts.T
        return np.concatenate([self.sums, counts], 1), np.concatenate([-2 * offers, squares], 1)

    def _candidates(self, current: Assignment, random: np.random.Generator) -> np.ndarray:
        """All items, or each cluster's most promising and a random few, which keeps a search linear."""
        size = len(self.sums)
        if size <= MOST_ITEMS_ALL_TRIED:
            return np.arange(size)
        promise, chosen = (
            self.costs_as_medoid(current.labels),
            [random.integers(size, size=_RANDOM_CANDIDATES)],
        )
        for cluster in range(len(current.medoids)):
            members = np.flatnonzero(current.labels == cluster)
            best = min(_CANDIDATES_A_CLUSTER, len(members))
            chosen.append(members[np.argpartition(promise[members], best - 1)[:best]])
        return np.unique(np.concatenate(chosen))
