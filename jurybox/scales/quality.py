"""How good a scale is: against people's ratings, and as calls and judges are added."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from jurybox.agreement import pairs_within
from jurybox.grouping import group
from jurybox.scales.fit import Ratings, Scale
from jurybox.scales.votes import Votes

SATURATED_WITHIN = 0.005
MOST_REFITTED = 2_000_000
ALL_JUDGES = "direct scores, mean of all judges"
_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)
_PANEL_SIZES = (1, 2, 3, 4, 5, 7, 10)
_HELD_OUT, _FEWEST_HELD_OUT = 0.1, 50


class Point(NamedTuple):
    calls: int
    agreement: float
    judges: int


class Curves(NamedTuple):
    against: str  # "ratings" or "held-out votes".
    by_calls: list[Point]
    by_panel: list[Point]

    def saturation(self) -> int | None:
        """The fewest calls that come near the best agreement; None if only all of them do."""
        near = max(point.agreement for point in self.by_calls) - SATURATED_WITHIN
        return next((point.calls for point in self.by_calls[:-1] if point.agreement >= near), None)


def agreement_with_votes(ratings: Ratings, votes: Votes) -> float:
    """Of the votes that take a side. A pair that the scale cannot order counts half."""
    votes = votes.take(np.abs(votes.share_of_a - 0.5) > 0)
    a, b = ratings.components[votes.a], ratings.components[votes.b]
    lead = np.sign(ratings.values[votes.a] - ratings.values[votes.b]) * ((a == b) & (a >= 0))
    return float(np.mean(1 + lead * (2 * votes.share_of_a - 1)) / 2)


def agreement_with_ratings(
    scale: Scale, rated: np.ndarray, direct: Mapping[str, np.ndarray]
) -> list[dict[str, Any]]:
    """Of the scale and of each judge's `direct` scores, within components, on items that have all three."""
    values, components, _ = scale.ratings
    is_compared, sources = ~np.isnan(rated) & (components >= 0), {"the scale": values}
    direct = {judge: own for judge, own in direct.items() if (is_compared & ~np.isnan(own)).any()}
    if direct:
        scores = np.array(list(direct.values()))
        is_compared &= (counts := (~np.isnan(scores)).sum(0)) > 0
        sources |= {ALL_JUDGES: np.nansum(scores, 0) / counts.clip(1)} if len(direct) > 1 else {}
        sources |= {f"direct scores by {judge}".removesuffix(" by "): own for judge, own in direct.items()}
    rows, parts = [], scale.source.votes.parts
    for name, predicted in sources.items():
        own = is_compared & ~np.isnan(predicted)
        pools = {
            part: group(components[own], parts[part][own])[0] for part in ("person", "case") if part in parts
        }
        every = across = pairs_within(predicted[own], rated[own], components[own])
        figures = {"all_pairs": every}
        if len(pools) == 2:
            for part, pool in pools.items():
                figures[f"within_{part}"] = within = pairs_within(predicted[own], rated[own], pool)
                figures["across"] = across = across.without(within)
            figures["across"] = figures.pop("across")
        if every.ordered:
            rows.append(
                {"source": name, "items": int(own.sum())} | {n: f.agreement() for n, f in figures.items()}
            )
    return rows


def curves(scale: Scale, rated: np.ndarray | None) -> Curves | None:
    """None where there is too little to measure against, or too much to fit again and again."""
    votes, table = scale.source.votes, scale.source.table
    if len(votes) > MOST_REFITTED:
        return None
    match, rows = group(*votes.matches())
    draws = np.random.default_rng(0).random((2, len(rows)))
    # Our own votes and Elo's come in an order that matters. Any other table may be sorted.
    is_ordered = "round" in table or not scale.model
    order = np.arange(len(votes)) if is_ordered else np.argsort(draws[0][match], kind="stable")
    against, measure = "ratings", None if rated is None else _measure_by_ratings(scale.ratings, rated)
    if not measure:
        # Later rounds are close pairs, on which no scale agrees with much.
        is_random = (
            table.encoded("round", optional=True)[0] == 0
            if "cost_usd" in table
            else np.ones(len(votes), bool)
        )
        is_held = (draws[1] < _HELD_OUT)[match] & (np.bincount(match, is_random) > 0)[match]
        held, order = votes.take(is_held & is_random), order[~is_held[order]]
        if np.count_nonzero(np.abs(held.share_of_a - 0.5) > 0) < _FEWEST_HELD_OUT or not len(order):
            return None
        against, measure = "held-out votes", lambda ratings: agreement_with_votes(ratings, held)

    def point(rows: np.ndarray) -> Point:
        own = votes.take(rows)
        ratings = scale.ratings if len(rows) == len(votes) else scale.method.rough_ratings(own)
        return Point(len(rows), measure(ratings), len(np.unique(own.judges())))

    sizes = sorted({max(round(share * len(order)), 1) for share in _SHARES})
    by_calls, judge = [point(order[:size]) for size in sizes], votes.judges()[order]
    place = np.argsort(np.argsort(-np.bincount(judge), kind="stable"))[judge]
    by_panel = [point(order[place < size]) for size in _PANEL_SIZES if size <= place.max()]
    return Curves(against, by_calls, by_panel and [*by_panel, by_calls[-1]])


def _measure_by_ratings(final: Ratings, rated: np.ndarray) -> Callable[[Ratings], float] | None:
    """Over the pairs that the final scale compares. One that an earlier scale cannot order counts half."""
    is_compared = ~np.isnan(rated) & (final.components >= 0)
    every = pairs_within(final.values[is_compared], rated[is_compared], final.components[is_compared])

    def measure(ratings: Ratings) -> float:
        own = is_compared & (ratings.components >= 0)
        return (
            1 + pairs_within(ratings.values[own], rated[own], ratings.components[own]).lead / every.ordered
        ) / 2

    return measure if every.ordered else None
