"""`jurybox medoids`: cluster a table of scores around real examples."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from cluster.session import Session
from jobs.inputs import read_rows
from jurybox.folder import RunFolder, Summary
from jurybox.mapping import Map
from jurybox.report.medoids import medoid_sections
from jurybox.report.page import render
from jurybox.tensor.clustering import Clustering, multiway_pam
from jurybox.tensor.completion import complete, held_out_rmse
from jurybox.tensor.scores import ScoreTensor, default_modes, score_tensors

_ITEMS_WORTH_RAY = 10_000  # A search takes about half a second from here on.


def medoids(
    table: Path,
    out: RunFolder,
    session: Session,
    *,
    modes: Sequence[str] | None = None,
    value: str = "score",
    clusters: Sequence[int] | str = "auto",
    method: str = "pam",
    seed: int = 0,
    tasks: int | None = None,
    where: Sequence[str] = (),
) -> Summary:
    rows = read_rows(table, "scores.parquet", [*(modes or ()), value], where)
    tensors = score_tensors(rows, modes or default_modes(rows), value)
    if tensors[0].criterion is not None:
        for name in sorted({*rows.codes("criterion", optional=True)[1]} - {t.criterion for t in tensors}):
            print(f"The criterion {name!r} has no {value} at all, and is left out.")
    if tasks is None:
        longest = max(max(tensor.values.shape) for tensor in tensors)
        tasks = session.connect().cpus if longest >= _ITEMS_WORTH_RAY else 0
    map_parts = _ray_tasks(session) if tasks else map
    fits = [
        (
            tensor,
            multiway_pam(
                tensor.values, clusters, method=method, seed=seed, map_parts=map_parts, parts=tasks or 1
            ),
        )
        for tensor in tensors
    ]
    out.discard("summary.json", "completed.parquet")
    out.write_table("clusters.parquet", pa.concat_tables(_clusters_table(*fit) for fit in fits))
    if any(np.isnan(tensor.values).any() for tensor in tensors):
        out.write_table(
            "completed.parquet", pa.concat_tables(_completed_table(tensor, value) for tensor in tensors)
        )
    out.write_text(
        "report.html", render("Clusters and medoids", [s for fit in fits for s in medoid_sections(*fit)])
    )
    results = {tensor.criterion: _result(tensor, fit, seed) for tensor, fit in fits}
    summary = out.write_summary(
        {"method": method, "ray_tasks": tasks, **(results.get(None) or {"criteria": results})}
    )
    print(*describe_medoids(summary), f"Report: {out.place / 'report.html'}", sep="\n")
    return summary


def describe_medoids(summary: Summary) -> list[str]:
    lines = []
    for criterion, result in summary.get("criteria", {"": summary}).items():
        errors = f"RMSE-M {result['rmse_m']:.3f}, RMSE-C {result['rmse_c']:.3f}"
        lines.append(f"Medoids{criterion and ' for ' + criterion} ({errors})")
        lines += [f"  {mode}: {', '.join(items)}" for mode, items in result["medoids"].items()]
    return lines


def _ray_tasks(session: Session) -> Map:
    session.connect()
    from cluster.tasks import TaskMap

    return TaskMap()


def _result(tensor: ScoreTensor, fit: Clustering, seed: int) -> Summary:
    missing = int(np.isnan(tensor.values).sum())
    chosen = zip(tensor.items.items(), fit.medoids, strict=True)
    return {
        "shape": list(tensor.values.shape),
        "clusters": [len(own) for own in fit.medoids],
        "rmse_m": fit.rmse_m,
        "rmse_c": fit.rmse_c,
        "medoids": {mode: [items[medoid] for medoid in own] for (mode, items), own in chosen},
        "repeated_cells": tensor.repeated_cells,
        "missing_cells": missing,
        "predicted_medoid_cells": int(np.isnan(tensor.values[np.ix_(*fit.medoids)]).sum()),
        "completion_rmse": held_out_rmse(tensor.values, seed) if missing else None,
        "unscored_items": tensor.unscored,
    }


def _clusters_table(tensor: ScoreTensor, fit: Clustering) -> pa.Table:
    rows = []
    for (mode, items), medoids, labels in zip(tensor.items.items(), fit.medoids, fit.labels, strict=True):
        rows += [
            (mode, items[i], cluster, bool(medoids[cluster] == i))
            for i, cluster in enumerate(labels.tolist())
        ]
        rows += [(mode, item, None, False) for item in tensor.unscored[mode]]
    return _with_criterion(
        pa.table(list(zip(*rows, strict=True)), ["mode", "item", "cluster", "is_medoid"]), tensor
    )


def _completed_table(tensor: ScoreTensor, value: str) -> pa.Table:
    cells = np.indices(tensor.values.shape, np.int32).reshape(tensor.values.ndim, -1)
    columns = {
        mode: pa.array(items).take(at) for (mode, items), at in zip(tensor.items.items(), cells, strict=True)
    }
    scores = {value: complete(tensor.values).ravel(), "predicted": np.isnan(tensor.values).ravel()}
    return _with_criterion(pa.table(columns | scores), tensor)


def _with_criterion(table: pa.Table, tensor: ScoreTensor) -> pa.Table:
    if tensor.criterion is None:
        return table
    return table.append_column("criterion", pa.repeat(tensor.criterion, len(table)))
