"""The report of a clustered tensor."""

import math
from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np
from matplotlib.figure import Figure

from jurybox.audit.analysis import Texts
from jurybox.audit.views import known_mean, some_of
from jurybox.folder import Summary
from jurybox.report.page import INK, Section, label, new_figure
from jurybox.tensor.clustering import Clustering
from jurybox.tensor.modes import other_modes
from jurybox.tensor.scores import ScoreTensor

_MEMBERS_NAMED = 12
_MOST_PIXELS = 600
_MOST_VIEWS = 6
_MOST_BLOCK_PLOTS = 12
_MOST_WRITTEN = 12
_LONGEST_TEXT = 600


def medoid_sections(tensor: ScoreTensor, fit: Clustering, summary: Summary, texts: Texts) -> list[Section]:
    views = (
        "Mean scores over the other modes, with items in cluster order and each cluster named by its medoid."
    )
    blocks = "The scores at the medoids, which stand in for their blocks."
    blocks += " A star marks a prediction." * bool(summary["predicted_medoid_cells"])
    stability = (
        "Stability is the share of resamples of the other modes in which an item's own cluster fits it best."
    )
    sections = [
        Section(
            f"The tensor{f' of {tensor.criterion}' if tensor.criterion else ''}",
            [*_overview(tensor, summary), views],
            _views(tensor, fit),
        ),
        Section("Medoid blocks", [blocks], _blocks(tensor, fit)),
        *(
            _clusters(tensor, fit, place, texts, "" if place else stability)
            for place in range(tensor.values.ndim)
        ),
    ]
    return [*sections, _counts(tensor, fit, fit.bic)] if fit.bic else sections


def _overview(tensor: ScoreTensor, summary: Summary) -> Iterator[str]:
    sizes = " \N{MULTIPLICATION SIGN} ".join(f"{len(items):,} {mode}" for mode, items in tensor.items.items())
    yield (
        f"The tensor is {sizes}. Standing in for each score, the score at its medoids is off by "
        f"{summary['rmse_m']:.3f} (RMSE-M), and its block's mean by {summary['rmse_c']:.3f} (RMSE-C). "
        f"The scores' standard deviation is {np.nanstd(tensor.values):.3f}."
    )
    if summary["rmse_m"] != summary["rmse_m_by_scores"]:
        by_scores = summary["rmse_m_by_scores"]
        yield f"Medoids are also typical in meaning. By scores alone, RMSE-M was {by_scores:.3f}."
    if missing := summary["missing_cells"]:
        error = summary["completion_rmse"]
        tested = (
            "too few are known to test that"
            if error is None
            else f"on held-out cells it is off by {error:.3f}"
        )
        yield f"{missing:,} cells have no score, and count in no error or mean."
        yield f"completed.parquet predicts them; {tested}."
    if tensor.repeated_cells:
        yield f"{tensor.repeated_cells:,} cells had several scores, which were averaged."
    for mode in summary["modes_with_sampled_swaps"]:
        yield f"Exchanges of medoids were tried with a sample of the items of {mode}."
    for mode, items in tensor.unscored.items():
        if items:
            yield f"Left out of {mode} for having no score: {some_of(items, _MEMBERS_NAMED)}."


def _clusters(tensor: ScoreTensor, fit: Clustering, position: int, texts: Texts, note: str) -> Section:
    mode, items = list(tensor.items.items())[position]
    others = other_modes(tensor.values, position)
    sums, counts = np.nansum(tensor.values, others), (~np.isnan(tensor.values)).sum(others)
    rows = []
    for cluster, medoid in enumerate(fit.medoids[position]):
        members = np.flatnonzero(fit.labels[position] == cluster)
        text = texts.get(mode, {}).get(items[medoid], "")
        rows.append(
            {
                "cluster": cluster,
                "medoid": items[medoid],
                **(
                    {
                        "its text": text[:_LONGEST_TEXT]
                        + "\N{HORIZONTAL ELLIPSIS}" * (len(text) > _LONGEST_TEXT)
                    }
                    if mode in texts
                    else {}
                ),
                "size": len(members),
                "mean score": float(sums[members].sum() / counts[members].sum()),
                "stability": f"{fit.stability[position][members].mean():.0%}",
                "members": some_of([items[member] for member in members], _MEMBERS_NAMED),
            }
        )
    return Section(f"Clusters of {mode}", rows=rows, note=note)


def _blocks(tensor: ScoreTensor, fit: Clustering) -> Figure:
    """One plot for each medoid of the first mode, or for each combination of all but the last two."""
    index, modes = np.ix_(*fit.medoids), list(tensor.items)
    values, is_missing = (
        (fit.completion.values if fit.completion else tensor.values)[index],
        np.isnan(tensor.values[index]),
    )
    names = [
        [label(items[medoid]) for medoid in own]
        for items, own in zip(tensor.items.values(), fit.medoids, strict=True)
    ]
    places = list(islice(np.ndindex(values.shape[:-2]), _MOST_BLOCK_PLOTS))
    rows, columns = values.shape[-2:]
    across = min(len(places), 3 if columns <= 6 else 2)
    down = math.ceil(len(places) / across)
    figure = new_figure(9, 1.3 + down * (0.4 + 0.24 * min(rows, _MOST_WRITTEN)))
    plots = figure.subplots(down, across, squeeze=False).ravel()
    for number, (axes, place) in enumerate(zip(plots, places, strict=False)):
        axes.imshow(values[place], aspect="auto", vmin=values.min(), vmax=values.max())
        axes.set_title(", ".join(f"{label(modes[m])} {names[m][i]}" for m, i in enumerate(place)), fontsize=9)
        is_small = max(rows, columns) <= _MOST_WRITTEN
        is_left, is_low = is_small and number % across == 0, is_small and number >= len(places) - across
        axes.set_yticks(range(rows * is_left), names[-2] * is_left, fontsize=8)
        axes.set_xticks(range(columns * is_low), names[-1] * is_low, fontsize=8, rotation=40, ha="right")
        for (row, column), value in np.ndenumerate(values[place]) if is_small else ():
            colour = "black" if value > (values.min() + values.max()) / 2 else "white"
            written = f"{value:.{0 if abs(value) >= 10 else 1 if np.ptp(values) > 1 else 2}f}" + "*" * bool(
                is_missing[place][row, column]
            )
            axes.text(
                column, row, written, ha="center", va="center", fontsize=7, color=colour, in_layout=False
            )
    for axes in plots[len(places) :]:
        axes.remove()
    return figure


def _counts(tensor: ScoreTensor, fit: Clustering, bic: list[list[float]]) -> Section:
    figure = new_figure(9, 2.4)
    for axes, mode, own, medoids in zip(
        figure.subplots(1, len(bic)), tensor.items, bic, fit.medoids, strict=True
    ):
        axes.plot(range(1, len(own) + 1), own, ".-", color=INK)
        axes.axvline(len(medoids), color="grey", linewidth=0.8)
        axes.set(xlabel=f"clusters of {label(mode)}", xticks=range(1, len(own) + 1))
    figure.axes[0].set_ylabel("BIC")
    said = [
        "Each mode's count has the lowest BIC of a block model, with the other modes at their chosen counts."
    ]
    if capped := [
        mode for mode, own, m in zip(tensor.items, bic, fit.medoids, strict=True) if len(m) == len(own) > 1
    ]:
        said.append(
            f"For {', '.join(capped)} that is the most that was tried, so more clusters may fit better."
        )
    return Section("The number of clusters", said, figure)


def _views(tensor: ScoreTensor, fit: Clustering) -> Figure:
    values, modes = tensor.values, list(tensor.items)
    views = list(combinations(range(values.ndim), 2))[:_MOST_VIEWS]
    figure = new_figure(9, 3.8 * len(views))
    for axes, view in zip(figure.subplots(len(views), squeeze=False)[:, 0], views, strict=True):
        others = other_modes(values, *view)
        means = known_mean(values, others)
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
