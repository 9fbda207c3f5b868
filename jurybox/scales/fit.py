"""From any table of votes to a table of ratings."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jurybox.errors import InputError, suggest
from jurybox.scales.bradley_terry import bradley_terry
from jurybox.scales.elo import elo_ratings
from jurybox.scales.votes import COLUMNS, Votes, read_votes
from jurybox.spec import Elo
from jurybox.tables import Table

METHODS = ("bradley-terry", "elo")
_Z_95 = 1.959964


def fit_scale(votes: Any, method: str = "bradley-terry", *, elo: Elo | None = None) -> pa.Table:
    """Rate the items of a table with columns a, b and winner: a path, an Arrow table or a data frame.

    Returns item, rating, low, high and component, best first. Ratings compare only within a component
    and a criterion. An item with no usable vote has no rating.
    """
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}. {suggest(method, METHODS)}")
    table = votes if isinstance(votes, Table) else Table.of(votes, COLUMNS)
    codes, criteria = table.codes("criterion", optional="criterion" not in table)
    scales = []
    for code, criterion in enumerate(criteria):
        own = table.keep(codes == code)
        scale = _fit(own, method, elo or Elo())
        scales.append(
            scale.append_column("criterion", pa.repeat(criterion, len(scale))) if criterion else scale
        )
    whole = pa.concat_tables(scales)
    if whole["rating"].null_count == len(whole):
        raise InputError(f"{table.source} has no vote with a winner.")
    return whole


def _fit(table: Table, method: str, elo: Elo) -> pa.Table:
    votes = read_votes(table)
    components = _components(votes)
    ratings, margins = np.full((2, len(votes.items)), np.nan)
    if method == "elo":
        ratings = elo_ratings(votes, elo)
    elif components.max() >= 0:
        strengths, errors = bradley_terry(votes, components)
        points = elo.scale / math.log(10)
        ratings, margins = elo.start + points * strengths, _Z_95 * points * errors
    ratings[components < 0] = margins[components < 0] = np.nan
    figures = {"rating": ratings, "low": ratings - margins, "high": ratings + margins}
    columns = {
        "item": pa.array(votes.items),
        **{name: pa.array(values, mask=np.isnan(values)) for name, values in figures.items()},
        "component": pa.array(components, pa.int64(), mask=components < 0),
    }
    for part in ("person", "case"):
        if f"{part}_a" in table and f"{part}_b" in table:
            names = np.empty(len(votes.items), object)
            for side, items in (("a", votes.a), ("b", votes.b)):
                codes, texts = table.codes(f"{part}_{side}")
                names[items] = np.array(texts, object)[codes]
            columns[part] = pa.array(names, pa.string())
    return pa.table(columns).sort_by([("component", "ascending"), ("rating", "descending")])


def _components(votes: Votes) -> np.ndarray:
    """Groups of items that votes connect, numbered from the largest; -1 for an item with no vote."""
    count, cast = len(votes.items), ~np.isnan(votes.share_of_a)
    graph = sparse.coo_array((np.ones(cast.sum()), (votes.a[cast], votes.b[cast])), (count, count))
    _, labels = connected_components(graph, directed=False)
    sizes = np.bincount(labels)
    numbers = np.argsort(np.argsort(-sizes, kind="stable"))
    return np.where(sizes[labels] > 1, numbers[labels], -1)
