"""Each judge's habits, from the votes themselves."""

import numpy as np
import pyarrow as pa

from jurybox.grouping import group
from jurybox.scales.fit import Scale
from jurybox.scales.votes import Votes


def judges_table(scale: Scale, ratings: np.ndarray | None) -> pa.Table:
    """The busiest first. A figure is null where no vote bears on it."""
    source, votes, count = scale.source, scale.source.votes, len(scale.source.judges)
    is_cast = ~np.isnan(votes.share_of_a)
    cast = votes if is_cast.all() else votes.take(is_cast)

    def mean(judge: np.ndarray, values: np.ndarray) -> np.ndarray:
        known = ~np.isnan(values)
        sizes = np.bincount(judge, known, count)
        return np.bincount(judge, np.where(known, values, 0), count) / np.where(sizes, sizes, np.nan)

    def siding_with(values: np.ndarray) -> np.ndarray:
        sides = np.sign(values[cast.a] - values[cast.b]) * (2 * cast.share_of_a - 1)
        return mean(cast.judges(), np.where(sides == 0, np.nan, (sides + 1) / 2))

    judge, consistency, sides = _by_comparison(cast)
    figures = {
        "tie_rate": mean(cast.judges(), cast.share_of_a == 0.5),
        "first_rate": mean(cast.judges(), cast.share_of_a == 1),
        "consistency": mean(judge, consistency),
        "agreement_with_others": mean(judge, sides),
        "agreement_with_scale": siding_with(scale.ratings.values),
        **({} if ratings is None else {"agreement_with_ratings": siding_with(ratings)}),
        **{name: np.full(count, np.nan) for name in ("sharpness", "position_bias", "cost_usd")},
    }
    if (model := scale.model) and votes.judge is not None:
        figures["sharpness"][model.judges] = model.sharpness[: len(model.judges)]
        figures["position_bias"][model.judges] = model.biases[: len(model.judges)]
    if "cost_usd" in source.table:
        figures["cost_usd"] = np.bincount(votes.judges(), source.table.numbers("cost_usd"), count)
    columns = {
        "judge": source.judges,
        "votes": np.bincount(cast.judges(), minlength=count),
        "missing": np.bincount(votes.judges()[~is_cast], minlength=count),
        **{name: pa.array(values, mask=np.isnan(values)) for name, values in figures.items()},
        **({"criterion": pa.repeat(scale.criterion, count)} if scale.criterion else {}),
    }
    return pa.table(columns).sort_by([("votes", "descending")])


def _by_comparison(votes: Votes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each judge on each comparison: the judge, and two chances, which are NaN where they do not apply.

    One is that its verdict is the same in both orders, the other that another judge takes the same side.
    """
    match, _ = group(*votes.matches())
    ballot, rows = group(match, votes.judges())
    is_swapped = votes.a > votes.b
    verdict = (2 * np.where(is_swapped, 1 - votes.share_of_a, votes.share_of_a)).astype(int)
    counts = np.bincount((is_swapped * 3 + verdict) * len(rows) + ballot, minlength=6 * len(rows))
    one, other = counts.reshape(2, 3, len(rows))
    own = (one + other)[::2]
    others = np.array([np.bincount(match[rows], side)[match[rows]] for side in own]) - own

    def chance_of_same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        pairs = first.sum(0) * second.sum(0)
        return (first * second).sum(0) / np.where(pairs, pairs, np.nan)

    return votes.judges()[rows], chance_of_same(one, other), chance_of_same(own, others)
