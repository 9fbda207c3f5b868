"""MultiwayPAM, completion and findings, on HANNA and on planted tensors."""

import numpy as np

from benchmarks.data import data_folder
from jurybox.tables import Table
from jurybox.tensor.scores import score_tensors


def hanna() -> np.ndarray:
    path = data_folder("hanna") / "scores.parquet"
    return score_tensors(Table.read(path, []), ["item", "answerer", "evaluator"], "score")[0].values


def planted(shape: tuple[int, ...], clusters: int = 5, noise: float = 1, seed: int = 0) -> np.ndarray:
    random = np.random.default_rng(seed)
    labels = [random.integers(clusters, size=size) for size in shape]
    means, tensor = random.uniform(-3, 3, [clusters] * len(shape)), random.normal(0, noise, shape)
    for cluster, own in enumerate(means):
        for item in np.array_split(np.flatnonzero(labels[0] == cluster), 100):
            tensor[item] += own[np.ix_(*labels[1:])]
    return tensor
