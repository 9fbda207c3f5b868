"""A clustered tensor as the tables and the summary that `medoids` writes."""

import numpy as np
import pyarrow as pa

from jurybox.folder import Summary
from jurybox.tensor import counts
from jurybox.tensor.clustering import Clustering
from jurybox.tensor.completion import held_out_rmse
from jurybox.tensor.scores import ScoreTensor
from jurybox.tensor.swaps import MOST_ITEMS_ALL_TRIED


def summary_of(tensor: ScoreTensor, fit: Clustering, method: str, seed: int) -> Summary:
    missing = int(np.isnan(tensor.values).sum())
    chosen = zip(tensor.items.items(), fit.medoids, strict=True)
    return {
        "shape": list(tensor.values.shape),
        "clusters": [len(own) for own in fit.medoids],
        "rmse_m": fit.rmse_m,
        "rmse_c": fit.rmse_c,
        "rmse_m_by_scores": fit.rmse_m_by_scores,
        "medoids": {mode: [items[medoid] for medoid in own] for (mode, items), own in chosen},
        "mean_stability": {
            mode: float(own.mean()) for mode, own in zip(tensor.items, fit.stability, strict=True)
        },
        "bic": fit.bic and dict(zip(tensor.items, fit.bic, strict=True)),
        "counts_chosen_on_a_sample": bool(fit.bic) and tensor.values.size > counts.MOST_CELLS,
        "modes_with_sampled_swaps": [
            mode
            for mode, items in tensor.items.items()
            if len(items) > MOST_ITEMS_ALL_TRIED and method != "tbm"
        ],
        "repeated_cells": tensor.repeated_cells,
        "missing_cells": missing,
        "predicted_medoid_cells": int(np.isnan(tensor.values[np.ix_(*fit.medoids)]).sum()),
        "completion_rmse": held_out_rmse(tensor.values, seed) if missing else None,
        "unscored_items": tensor.unscored,
    }


def clusters_table(tensor: ScoreTensor, fit: Clustering) -> pa.Table:
    rows: list[tuple[object, ...]] = []
    for place, (mode, items) in enumerate(tensor.items.items()):
        labels, medoids = fit.labels[place], fit.medoids[place]
        is_medoid = medoids[labels] == np.arange(len(items))
        columns = (
            [mode] * len(items),
            items,
            labels.tolist(),
            is_medoid.tolist(),
            fit.stability[place].tolist(),
        )
        rows += zip(*columns, strict=True)
        rows += [(mode, item, None, False, None) for item in tensor.unscored[mode]]
    names = ["mode", "item", "cluster", "is_medoid", "stability"]
    return _with_criterion(pa.table(list(zip(*rows, strict=True)), names), tensor)


def completed_table(tensor: ScoreTensor, fit: Clustering, value: str) -> pa.Table:
    cells = np.indices(tensor.values.shape, np.int32).reshape(tensor.values.ndim, -1)
    columns = {
        mode: pa.array(items).take(at) for (mode, items), at in zip(tensor.items.items(), cells, strict=True)
    }
    values = fit.completion.values if fit.completion else tensor.values
    scores = {value: values.ravel(), "predicted": np.isnan(tensor.values).ravel()}
    return _with_criterion(pa.table(columns | scores), tensor)


def _with_criterion(table: pa.Table, tensor: ScoreTensor) -> pa.Table:
    if tensor.criterion is None:
        return table
    return table.append_column("criterion", pa.repeat(tensor.criterion, len(table)))
