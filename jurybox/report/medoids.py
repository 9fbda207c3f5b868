"""The report of a clustered tensor."""

from itertools import combinations

import numpy as np
from matplotlib.figure import Figure

from jurybox.report.page import Section, label, new_figure
from jurybox.tensor.clustering import Clustering
from jurybox.tensor.scores import ScoreTensor

_MEMBERS_NAMED = 12
_MOST_PIXELS = 600
_MOST_VIEWS = 6


def medoid_sections(tensor: ScoreTensor, fit: Clustering) -> list[Section]:
    sizes = " \N{MULTIPLICATION SIGN} ".join(f"{len(items):,} {mode}" for mode, items in tensor.items.items())
    overview = [
        f"The tensor is {sizes}. Standing in for each score, the score at its medoids is off by "
        f"{fit.rmse_m:.3f} (RMSE-M), and its block's mean by {fit.rmse_c:.3f} (RMSE-C). "
        f"The scores' standard deviation is {np.nanstd(tensor.values):.3f}."
    ]
    if missing := int(np.isnan(tensor.values).sum()):
        overview.append(f"{missing:,} cells have no score. They count in no error or mean on this page.")
    if tensor.repeated_cells:
        overview.append(f"{tensor.repeated_cells:,} cells had several scores, which were averaged.")
    for mode, items in tensor.unscored.items():
        if items:
            overview.append(f"Left out of {mode} for having no score: {_some(items)}.")
    views = (
        "Mean scores over the other modes, with items in cluster order and each cluster named by its medoid."
    )
    return [
        Section(tensor.criterion or "", overview),
        Section("The tensor by cluster", [views], _views(tensor, fit)),
        *(_clusters(tensor, fit, position) for position in range(tensor.values.ndim)),
    ]


def _clusters(tensor: ScoreTensor, fit: Clustering, position: int) -> Section:
    mode, items = list(tensor.items.items())[position]
    rows = []
    for cluster, medoid in enumerate(fit.medoids[position]):
        members = np.flatnonzero(fit.labels[position] == cluster)
        rows.append(
            {
                "cluster": cluster,
                "medoid": items[medoid],
                "size": len(members),
                "mean score": float(np.nanmean(tensor.values.take(members, position))),
                "members": _some([items[member] for member in members]),
            }
        )
    return Section(f"Clusters of {mode}", rows=rows)


def _views(tensor: ScoreTensor, fit: Clustering) -> Figure:
    values, modes = tensor.values, list(tensor.items)
    views = list(combinations(range(values.ndim), 2))[:_MOST_VIEWS]
    figure = new_figure(9, 3.8 * len(views))
    for axes, view in zip(figure.subplots(len(views), squeeze=False)[:, 0], views, strict=True):
        others = tuple(set(range(values.ndim)) - set(view))
        with np.errstate(invalid="ignore"):
            means = np.nansum(values, others) / (~np.isnan(values)).sum(others)
        orders = []
        for position, axis, line in zip(
            view, (axes.yaxis, axes.xaxis), (axes.axhline, axes.axvline), strict=True
        ):
            labels = fit.labels[position]
            orders.append(np.argsort(labels, kind="stable")[:: max(1, len(labels) // _MOST_PIXELS)])
            sizes = np.bincount(labels[orders[-1]], minlength=len(fit.medoids[position]))
            ends = np.cumsum(sizes) - 0.5
            names = [label(tensor.items[modes[position]][medoid]) for medoid in fit.medoids[position]]
            axis.set_ticks(ends - sizes / 2, names, fontsize=8)
            axis.set_label_text(label(modes[position]))
            for end in ends[:-1]:
                line(end, color="white", linewidth=1.5)
        axes.tick_params("x", labelrotation=20)
        figure.colorbar(axes.imshow(means[np.ix_(*orders)], aspect="auto", interpolation="nearest"), ax=axes)
    return figure


def _some(items: list[str]) -> str:
    more = len(items) - _MEMBERS_NAMED
    return ", ".join(items[:_MEMBERS_NAMED]) + (f" and {more:,} more" if more > 0 else "")
