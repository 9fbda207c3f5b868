"""The report of a scale."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from jurybox.report.page import INK, Section, label, new_figure
from jurybox.scales.votes import read_votes
from jurybox.tables import Table

_ITEMS_AT_EACH_END = 15
_GROUPS_SHOWN = 8
_JUDGES_SHOWN = 30
_METHODS = {
    "elo": "Ratings are Elo over each panel's majority, in table order. Elo gives no intervals.",
    "bradley-terry": "Ratings are a Bradley-Terry fit. The 95% intervals take votes as independent, so they "
    "are too narrow where several judges vote on one pair or question.",
}


def scale_sections(scale: pa.Table, votes: Table, method: str, texts: Mapping[str, str]) -> list[Section]:
    """`texts` gives the text of each case, where it is known."""
    groups = defaultdict(list)
    for row in scale.filter(scale["rating"].is_valid()).to_pylist():
        groups[row.get("criterion", ""), row["component"]].append(row)
    overview = [f"{len(votes):,} votes on {len(scale):,} items. {_METHODS[method]}"]
    if unrated := scale["rating"].null_count:
        overview.append(f"{unrated:,} items have no usable vote, and so no rating.")
    if is_split := any(component for _, component in groups):
        overview.append(
            "The votes fall into groups that no vote connects. Ratings compare only within a group. "
            f"Up to {_GROUPS_SHOWN} of the largest are shown; scale.parquet has them all."
        )
    sections = [Section("", overview)]
    for (criterion, component), rows in groups.items():
        if component < _GROUPS_SHOWN:
            heading = (
                ", ".join(filter(None, [criterion, f"group {component}" if is_split else ""])) or "The scale"
            )
            sections.append(_group(heading, rows, texts))
    return [*sections, Section("Judges", rows=_judges(votes))]


def _group(heading: str, rows: list[dict[str, Any]], texts: Mapping[str, str]) -> Section:
    notes = []
    if len(rows) > 2 * _ITEMS_AT_EACH_END:
        notes.append(f"The top and bottom {_ITEMS_AT_EACH_END} of {len(rows):,} items.")
        rows = rows[:_ITEMS_AT_EACH_END] + rows[-_ITEMS_AT_EACH_END:]
    columns = ["item", "rating", *(["low", "high"] if rows[0]["low"] is not None else [])]
    table = [
        {name: row[name] for name in columns}
        | ({"text": texts[row.get("case", row["item"])][:300]} if texts else {})
        for row in rows
    ]
    return Section(heading, notes, _plot(rows), table)


def _plot(rows: list[dict[str, Any]]) -> Figure:
    figure = new_figure(8, 0.8 + 0.2 * len(rows))
    axes = figure.subplots()
    ratings, lows, highs = (
        np.array([row[name] for row in rows], float) for name in ("rating", "low", "high")
    )
    axes.hlines(range(len(rows)), lows, highs, color=INK, alpha=0.4)
    axes.plot(ratings, range(len(rows)), "o", color=INK, markersize=4)
    axes.set_yticks(range(len(rows)), [label(row["item"]) for row in rows], fontsize=8)
    axes.set(xlabel="rating", ylim=(len(rows) - 0.5, -0.5))
    return figure


def _judges(table: Table) -> list[dict[str, object]]:
    shares = read_votes(table).share_of_a
    judge, names = table.codes("judge", optional=True)
    first, second, ties, missing = (
        np.bincount(judge[chosen], minlength=len(names))
        for chosen in (shares == 1, shares == 0, shares == 0.5, np.isnan(shares))
    )
    busiest = np.argsort(-np.bincount(judge), kind="stable")[:_JUDGES_SHOWN]
    return [
        {
            "judge": names[j] or None,
            "for the first": first[j],
            "for the second": second[j],
            "ties": ties[j],
            "no verdict": missing[j],
        }
        for j in busiest
    ]
