"""The report of a scorer's test."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from jurybox.folder import Summary
from jurybox.report.page import INK, Section, new_figure

_MOST_POINTS = 10_000


def evaluation_sections(
    predictions: pa.Table, metrics: Mapping[str, Summary], span: tuple[float, float]
) -> list[Section]:
    sections = []
    for criterion, figures in metrics.items():
        own = predictions.filter(pc.field("criterion") == criterion)
        step = max(1, len(own) // _MOST_POINTS)
        figure = new_figure(5.5, 5)
        axes = figure.subplots()
        axes.plot(span, span, color="grey", linewidth=1)
        rated, scored = (own[name].to_numpy()[::step] for name in ("rating", "score"))
        axes.scatter(
            rated, scored, s=12, color=INK, alpha=min(0.8, 12 / len(own[::step]) ** 0.5), linewidths=0
        )
        axes.set(xlabel="test rating", ylabel="score")
        text = (
            f"{figures['ratings']:,} test ratings. Errors are shares of the range, {span[0]:g} to "
            f"{span[1]:g}. Individual MAE is averaged within each person and then over people; aggregated "
            "MAE gives everybody a case's mean score. Agreement is the share of a person's differently "
            "rated pairs that are put in order."
        )
        names = {
            "individual_mae": "individual MAE",
            "aggregated_mae": "aggregated MAE",
            "agreement": "agreement",
        }
        rows = [
            {"predictor": predictor, **{title: values[name] for name, title in names.items()}}
            for predictor, values in [
                ("the scorer", figures),
                ("each person's training median", figures["own_median"]),
            ]
            if values
        ]
        sections += [
            Section(criterion, [text], rows=rows),
            Section(f"{criterion}: scores against ratings", figure=figure),
        ]
    return sections
