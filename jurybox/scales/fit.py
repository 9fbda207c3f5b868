"""From any table of votes to a table of ratings."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import stdtrit

from jurybox.errors import InputError, suggest
from jurybox.scales.bradley_terry import BradleyTerry
from jurybox.scales.elo import Games, elo_ratings, panel_verdicts
from jurybox.scales.votes import HEADERS, Votes, VoteTable, components_of, read_votes
from jurybox.spec import Elo
from jurybox.tables import Table

METHODS = ("bradley-terry", "elo")
ROUGH = 0.01  # A tolerance that settles the order of ratings, though not their last digits.


class Ratings(NamedTuple):
    values: np.ndarray
    components: np.ndarray  # -1 where there is no rating.
    margins: np.ndarray | float = np.nan


class Method(NamedTuple):
    name: str = "bradley-terry"
    elo: Elo = Elo()

    def rough_ratings(self, votes: Votes) -> Ratings:
        """Without intervals."""
        if self.name == "elo" or np.isnan(votes.chance_of_a).all():
            return self.played(votes.items, panel_verdicts(votes))
        model = BradleyTerry(votes, ROUGH)
        return Ratings(model.ratings.round(9), model.components)

    def played(self, count: int, games: Games) -> Ratings:
        return Ratings(elo_ratings(count, games, self.elo), components_of(count, games.a, games.b))

    def in_points(self, log_odds: np.ndarray, components: np.ndarray, margins: np.ndarray) -> Ratings:
        points = self.elo.scale / math.log(10)
        # Rounded, so that items with the same votes tie exactly.
        return Ratings(self.elo.start + (points * log_odds).round(6), components, (points * margins).round(6))


class Scale:
    """One criterion's."""

    def __init__(self, criterion: str, source: VoteTable, method: Method) -> None:
        self.criterion, self.source, self.method, votes = criterion, source, method, source.votes
        self.model: BradleyTerry | None = None
        if method.name == "elo" or np.isnan(votes.chance_of_a).all():
            self.ratings = method.rough_ratings(votes)
        else:
            self.model = model = BradleyTerry(votes)
            self.ratings = method.in_points(model.ratings, model.components, model.margins())

    def table(self) -> pa.Table:
        source = self.source
        columns = {name: names.take(source.votes.parts[name]) for name, names in source.parts.items()}
        if "filler_a" in source.table and "filler_b" in source.table:
            columns["filler"] = np.zeros(source.votes.items, bool)
            for column, items in (("filler_a", source.votes.a), ("filler_b", source.votes.b)):
                columns["filler"][items[source.table.flags(column)]] = True
        return self._sorted(source.items, self.ratings, columns)

    def answerers(self) -> pa.Table:
        votes, names = self.source.votes, self.source.parts["answerer"]
        of_item, is_named = votes.parts["answerer"], pc.not_equal(names, "").to_numpy(zero_copy_only=False)
        a, b = of_item[votes.a], of_item[votes.b]
        cast = ~np.isnan(votes.chance_of_a if self.model else votes.share_of_a)
        votes = votes.take(cast & (a != b) & is_named[a] & is_named[b])
        if self.model:
            components = components_of(len(names), of_item[votes.a], of_item[votes.b])
            log_odds, errors = self.model.answerers(components)
            # How much answers vary from question to question is itself learnt from the questions.
            met = np.unique(np.r_[votes.a, votes.b])
            cases = votes.parts.get("case", np.arange(votes.items))
            answers, *fixed = (len(np.unique(own[met])) for own in (cases, self.model.components, of_item))
            margins = stdtrit(max(answers - sum(fixed) + 1, 2), 0.975) * errors
            ratings = self.method.in_points(log_odds, components, margins)
        else:
            games = panel_verdicts(votes)
            ratings = self.method.played(len(names), games._replace(a=of_item[games.a], b=of_item[games.b]))
        return self._sorted(names, ratings, {}).filter(pc.field("item") != "")

    def _sorted(self, names: pa.Array, ratings: Ratings, more: Mapping[str, Any]) -> pa.Table:
        values, components, margins = ratings
        figures = {"rating": values, "low": values - margins, "high": values + margins}
        columns = {
            "item": names,
            **{name: pa.array(own, mask=np.isnan(own) | (components < 0)) for name, own in figures.items()},
            "component": pa.array(components, pa.int64(), mask=components < 0),
            **more,
            **({"criterion": pa.repeat(self.criterion, len(names))} if self.criterion else {}),
        }
        return pa.table(columns).sort_by([("component", "ascending"), ("rating", "descending")])


def fit_scales(table: Table, method: Method) -> Sequence[Scale]:
    """One for each criterion."""
    if method.name not in METHODS:
        raise InputError(f"Unknown method {method.name!r}. {suggest(method.name, METHODS)}")
    codes, criteria = table.codes("criterion", optional="criterion" not in table)
    scales = [
        Scale(criterion, read_votes(table.keep(codes == criteria.index(criterion))), method)
        for criterion in sorted(criteria)
    ]
    if all(scale.ratings.components.max() < 0 for scale in scales):
        raise InputError(f"{table.source} has no vote with a winner.")
    return scales


def fit_scale(
    votes: Any, method: str = "bradley-terry", *, elo: Elo | None = None, answerers: bool = False
) -> pa.Table:
    """Rate the items of a table with columns a, b and winner: a path, an Arrow table or a data frame.

    Returns item, rating, low, high and component, best first. Ratings compare only within a component
    and a criterion. An item with no usable vote has no rating. With `answerers`, the items returned are
    those of the columns answerer_a and answerer_b.
    """
    table = Table.of(votes, (), headers=HEADERS)
    table.require(["answerer_a", "answerer_b"] if answerers else [])
    scales = fit_scales(table, Method(method, elo or Elo()))
    return pa.concat_tables(scale.answerers() if answerers else scale.table() for scale in scales)
