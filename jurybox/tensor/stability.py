"""How firmly each item belongs to its cluster."""

import numpy as np

from jurybox.tensor.blocks import Blocks, cluster_counts, costs
from jurybox.tensor.modes import one_hot
from jurybox.tensor.pam import Solution

_MOST_RESAMPLES, _FEWEST_RESAMPLES, _CELLS_OF_ALL_RESAMPLES = 200, 20, 30_000_000


def stability(blocks: Blocks, fit: Solution, by_means: bool, seed: int) -> list[np.ndarray]:
    """The share of resamples of the other modes' items in which an item's own cluster fits it best.

    Items are reweighted as in the Bayesian bootstrap, which never empties a block. The medoids stay, and
    clusters that fit equally well share the credit.
    """
    random, members = np.random.default_rng(seed), [one_hot(own) for own in fit.labels]
    resamples = int(
        np.clip(_CELLS_OF_ALL_RESAMPLES // blocks.filled.size, _FEWEST_RESAMPLES, _MOST_RESAMPLES)
    )
    shares = []
    for mode, labels in enumerate(fit.labels):
        kept, centres = np.zeros(len(labels)), blocks.stand_ins(mode, fit.medoids)[fit.medoids[mode]]
        for _ in range(resamples):
            sums, counts = blocks.weighted_sums(
                mode, [own * random.exponential(size=own.shape[1]) for own in members]
            )
            if by_means:
                centres = members[mode] @ sums / np.maximum(cluster_counts(counts, members[mode]), 1e-300)
            matrix = np.ascontiguousarray(costs(sums, counts, centres).T)
            is_best = matrix <= matrix.min(0) + blocks.tolerance / len(labels)
            kept += is_best[labels, np.arange(len(labels))] / is_best.sum(0)
        shares.append(kept / resamples)
    return shares
