"""The paper's scale: each panel's majority, replayed through Elo in order (arXiv 2609.33282)."""

import numpy as np

from jurybox.scales.votes import Votes
from jurybox.spec import Elo


def panel_verdicts(votes: Votes) -> tuple[np.ndarray, np.ndarray]:
    """Each panel's first row and a's share of its verdict, in table order.

    A panel is one vote from each judge on a pair; a judge's second vote on it opens a second panel.
    Tie votes count for neither side, equal counts are a tie, and a panel with no vote has no verdict.
    """
    pair = _groups(votes.question, votes.a, votes.b)
    ballot = _groups(pair, votes.judge)
    order = np.argsort(ballot, kind="stable")
    repeat = np.empty_like(ballot)
    repeat[order] = np.arange(len(order)) - np.searchsorted(ballot[order], ballot[order])
    _, first_rows, panel = np.unique(_groups(pair, repeat), return_index=True, return_inverse=True)
    cast = ~np.isnan(votes.share_of_a)
    lead = np.bincount(panel, np.where(cast, votes.share_of_a - 0.5, 0))
    played = np.argsort(first_rows)
    played = played[np.bincount(panel, cast)[played] > 0]
    return first_rows[played], (np.sign(lead[played]) + 1) / 2


def elo_ratings(votes: Votes, settings: Elo) -> np.ndarray:
    rows, shares = panel_verdicts(votes)
    ratings = [float(settings.start)] * len(votes.items)
    step, scale = settings.step, settings.scale
    for a, b, share in zip(votes.a[rows].tolist(), votes.b[rows].tolist(), shares.tolist(), strict=True):
        change = step * (share - 1 / (1 + 10 ** min((ratings[b] - ratings[a]) / scale, 300)))
        ratings[a] += change
        ratings[b] -= change
    return np.array(ratings)


def _groups(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    for other in others:
        first = np.unique(first * (other.max() + 1) + other, return_inverse=True)[1]
    return first
