"""One mode's swap search on the cost matrix, a partition of its columns at a time.

Each item's nearest and second-nearest medoid price every exchange at once, as in FastPAM (Schubert and
Rousseeuw). Here costs are not symmetric, and a medoid stays in its own cluster even where another is cheaper.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from jurybox.mapping import Map
from jurybox.tensor.blocks import costs, first_least, one_hot

_COSTS_AT_A_TIME = 1 << 16  # Half a megabyte, which stays in the processor's cache.
_FEWEST_COLUMNS = 32


@dataclass(frozen=True)
class Assignment:
    medoids: np.ndarray
    labels: np.ndarray
    cost: np.ndarray  # Of each item at its own medoid.
    fallback: np.ndarray  # Its least cost at any other.


@dataclass(frozen=True)
class ModeSearch:
    """All that a search needs while the other modes stand still: three arrays of [item, block]."""

    sums: np.ndarray
    counts: np.ndarray
    stand_ins: np.ndarray
    tolerance: float

    def assign(self, medoids: np.ndarray) -> Assignment:
        matrix = costs(self.sums, self.counts, self.stand_ins[medoids])
        items = np.arange(len(matrix))
        labels = first_least(matrix, self.tolerance / len(matrix))
        labels[medoids] = np.arange(len(medoids))
        cost = matrix[items, labels]
        matrix[items, labels] = np.inf
        return Assignment(medoids, labels, cost, matrix.min(1))

    def best_exchange(self, medoids: np.ndarray, map_parts: Map, parts: int) -> Assignment:
        """The assignment after the best exchange, or with the same medoids if none lowers the loss."""
        current = self.assign(medoids)
        size = len(self.sums)
        edges = np.unique(np.linspace(0, size, parts + 1).astype(int)).tolist()
        partition = [range(start, stop) for start, stop in pairwise(edges)]
        losses = np.concatenate(list(map_parts(partial(self.exchange_losses, current), partition)))
        losses[medoids] = np.inf
        candidate, slot = divmod(int(first_least(losses.ravel(), self.tolerance)), len(medoids))
        if losses[candidate, slot] >= current.cost.sum() - self.tolerance:
            return current
        return self.assign(np.where(np.arange(len(medoids)) == slot, candidate, medoids))

    def exchange_losses(self, current: Assignment, candidates: range) -> np.ndarray:
        """[candidate, slot]: the loss once that candidate takes that medoid's place. One task's work."""
        members = one_hot(current.labels)
        width = max(_FEWEST_COLUMNS, _COSTS_AT_A_TIME // len(self.sums))
        losses = []
        for start in range(candidates.start, candidates.stop, width):
            columns = np.arange(start, min(start + width, candidates.stop))
            offered = costs(self.sums, self.counts, self.stand_ins[columns])
            itself = (columns, np.arange(len(columns)))
            own_cost = offered[itself]
            if_medoid_stays = np.minimum(offered, current.cost[:, None])
            if_medoid_stays[current.medoids] = current.cost[current.medoids, None]
            if_medoid_goes = np.minimum(offered, current.fallback[:, None], out=offered)
            if_medoid_stays[itself] = if_medoid_goes[itself] = own_cost
            stays, goes = members @ if_medoid_stays, members @ if_medoid_goes
            losses.append((stays.sum(0) - stays + goes).T)
        return np.concatenate(losses)
