"""Trading a little fit for medoids that are also typical in meaning."""

from collections.abc import Mapping

import numpy as np

from jurybox.tensor.blocks import Blocks
from jurybox.tensor.modes import one_hot
from jurybox.tensor.pam import Solution, mode_search


def typicality(embeddings: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each item's cosine with the mean embedding of its cluster."""
    units = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True).clip(1e-12)
    centres = one_hot(labels) @ units
    return np.vecdot(units, (centres / np.linalg.norm(centres, axis=1, keepdims=True).clip(1e-12))[labels])


def make_typical(
    blocks: Blocks, fit: Solution, embeddings: Mapping[int, np.ndarray], slack: float
) -> Solution:
    """Memberships stay. Each step gains the most typicality for its loss, within `slack` of RMSE-M."""
    medoids = [own.copy() for own in fit.medoids]
    typical = {mode: typicality(own, fit.labels[mode]) for mode, own in embeddings.items()}
    loss = blocks.squared_error(fit.labels, blocks.filled[np.ix_(*medoids)])
    allowed = loss * (1 + slack) ** 2
    while True:
        offers = []
        for mode, own in typical.items():
            replaced = medoids[mode][fit.labels[mode]]
            costs = mode_search(blocks, mode, medoids, fit.labels).costs_as_medoid(fit.labels[mode])
            added, gains = costs - costs[replaced], own - own[replaced]
            worth = np.where(
                (gains > 1e-6) & (loss + added <= allowed), gains / added.clip(blocks.tolerance + 1e-300), 0
            )
            item = int(worth.argmax())
            offers.append((worth[item], mode, item, added[item]))
        best, mode, item, extra = max(offers)
        if not best:
            return Solution(medoids, fit.labels, loss)
        medoids[mode][fit.labels[mode][item]] = item
        loss += extra
