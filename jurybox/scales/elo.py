"""The paper's scale: each panel's majority, replayed through Elo in order (arXiv 2609.33282)."""

from typing import NamedTuple

import numpy as np

from jurybox.grouping import earlier_in_group, group
from jurybox.scales.votes import Votes
from jurybox.spec import Elo


class Games(NamedTuple):
    a: np.ndarray
    b: np.ndarray
    share_of_a: np.ndarray


def panel_verdicts(votes: Votes) -> Games:
    """In the order of each panel's first row.

    A panel is one vote from each judge on a pair; a judge's second vote on it opens a second panel.
    Tie votes count for neither side, equal counts are a tie, and a panel with no vote has no verdict.
    """
    pair, _ = group(votes.questions(), votes.a, votes.b)
    panel, _ = group(pair, earlier_in_group(group(pair, votes.judges())[0]))
    cast = ~np.isnan(votes.share_of_a)
    lead = np.bincount(panel, np.where(cast, votes.share_of_a - 0.5, 0))
    first_rows = np.full(len(lead), len(panel))
    np.minimum.at(first_rows, panel, np.arange(len(panel)))
    rows = np.sort(first_rows[np.bincount(panel, cast) > 0])
    return Games(votes.a[rows], votes.b[rows], (np.sign(lead[panel[rows]]) + 1) / 2)


def elo_ratings(count: int, games: Games, settings: Elo) -> np.ndarray:
    ratings = [float(settings.start)] * count
    step, scale = settings.step, settings.scale
    for a, b, share in zip(*(column.tolist() for column in games), strict=True):
        change = step * (share - 1 / (1 + 10 ** min((ratings[b] - ratings[a]) / scale, 300)))
        ratings[a] += change
        ratings[b] -= change
    return np.array(ratings)
