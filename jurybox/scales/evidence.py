"""How much votes count for. Those on one comparison, or on one question, tell less than their number."""

import numpy as np
from scipy.special import ndtri, stdtrit

from jurybox.grouping import group
from jurybox.scales.votes import Votes

_MOST_JUDGES = 200  # Any others, such as an arena's visitors, count as one more.
_MOST_TIE_WEIGHT = 3
_BORROWED_VOTES = 20
_BORROWED_FREEDOM = 30
_FEWEST_COPIED = 10
_MOST_LEVERAGE = 0.9
_UPPER = 0.975


class Evidence:
    """Votes summed into cells of one question, pair, order and judge, and into bouts across questions."""

    def __init__(self, votes: Votes) -> None:
        if np.isnan(votes.chance_of_a).any():
            votes = votes.take(~np.isnan(votes.chance_of_a))
        self.items, judge = votes.items, votes.judges()
        counts = np.bincount(judge)
        has_own = counts > (np.sort(counts)[-_MOST_JUDGES - 1] if len(counts) > _MOST_JUDGES else 0)
        self.own_judges = np.flatnonzero(has_own)
        judge = np.where(has_own, np.cumsum(has_own) - 1, len(self.own_judges))[judge]

        cell, rows = group(votes.a, votes.b, judge, votes.questions())
        cells, judge = votes.take(rows), judge[rows]
        copies = _copies(cell, votes.chance_of_a)
        self._count = np.bincount(cell) / copies
        self._sum, self._squares = (np.bincount(cell, votes.chance_of_a**power) / copies for power in (1, 2))
        self._a, self._b, self._question = cells.a, cells.b, cells.questions()
        self._bout, rows = group(cells.a, cells.b, judge)
        self.a, self.b, self.judge = cells.a[rows], cells.b[rows], judge[rows]
        self._match, rows = group(*cells.matches()[::-1])
        self._match_size, self._match_bout = np.bincount(self._match, self._count), self._bout[rows]
        self.tie_weights = self._tie_weights(judge)
        self._echoes = self._echoes_between_judges()

    def weighted(self, correlation: float) -> tuple[np.ndarray, np.ndarray]:
        """Each bout's games and a's wins."""
        weights = self._weights(correlation)
        return np.bincount(self._bout, weights * self._count), np.bincount(self._bout, weights * self._sum)

    def correlation(self, chances: np.ndarray, leverages: np.ndarray) -> float:
        """Between the errors of votes on one comparison. It is 0 unless it stands out from chance."""
        # Where the fit follows a comparison's own votes, what is left of their error is the prior's pull.
        shared = (self._match_size > 1) & (leverages < _MOST_LEVERAGE)
        if (1 - leverages[shared]).sum() < 0.9:
            return 0
        chance, sign = chances[self._bout], np.where(self._a < self._b, 1, -1)
        errors = np.bincount(self._match, sign * (self._sum - self._count * chance))[shared]
        squares = np.bincount(self._match, self._squares - 2 * chance * self._sum + self._count * chance**2)
        size, free = self._match_size[shared], 1 - leverages[shared]
        within = (squares[shared] - errors**2 / size).clip(0) / (size - 1)
        due = within * free * self._echoes[shared]
        # Votes that all went one way show no spread, but chance would have given them some.
        modelled = np.bincount(self._match, self._count * chance * (1 - chance))[shared] / size
        by_chance = 2 * (np.maximum(due, modelled * free) ** 2 * size / (size - 1)).sum()
        excess = (errors**2 / size - due).sum()
        if excess <= 2 * np.sqrt(by_chance):
            return 0
        between = excess - 4 * by_chance / excess
        return float(between / (between + (size * free) @ within))

    def leverages(self, correlation: float, information: np.ndarray, gap_variances: np.ndarray) -> np.ndarray:
        """How far each comparison's votes pull the fit their way, from figures for one game of each bout."""
        pull = np.bincount(self._match, self._weights(correlation) * self._count * information[self._bout])
        return (pull * gap_variances[self._match_bout]).clip(max=0.99)

    def reach(
        self,
        correlation: float,
        chances: np.ndarray,
        sharpness: np.ndarray,
        leverages: np.ndarray,
    ) -> np.ndarray:
        """How many of the model's standard errors each item's 95% interval spans, to either side.

        An item's errors, summed by question or else by opponent, are compared with what the model expects.
        """
        chance, sharp = chances[self._bout], sharpness[self.judge][self._bout]
        weights = self._weights(correlation) * sharp
        errors = weights * (self._sum - self._count * chance)
        expected = weights * sharp * self._count * chance * (1 - chance)
        items = np.concatenate([self._a, self._b])
        cluster, rows = group(items, np.tile(self._question, 2))
        if len(rows) > np.count_nonzero(np.bincount(items)):
            item = items[rows]
            errors = np.bincount(cluster, np.concatenate([errors, -errors]))
            expected = np.bincount(cluster, np.tile(expected, 2))
            free = 1 - expected / np.bincount(item, expected)[item].clip(1e-300)
        else:
            item = np.concatenate([self.a[self._match_bout], self.b[self._match_bout]])
            errors = np.tile(np.bincount(self._match, np.where(self._a < self._b, errors, -errors)), 2)
            expected, free = np.tile(np.bincount(self._match, expected), 2), np.tile(1 - leverages, 2)
        seen, due, due_squares = (
            np.bincount(item, own, self.items) for own in (errors**2, expected * free, expected**2 * free)
        )
        freedom = due**2 / due_squares.clip(1e-300)
        ratios = seen / due.clip(1e-300)
        # Each error counts for two items.
        borrowed = min((freedom.sum() - freedom.max()) / 2, _BORROWED_FREEDOM)
        pooled = seen.sum() / max(due.sum(), 1e-300)
        ratios = (freedom * ratios + borrowed * pooled) / (freedom + borrowed).clip(1e-300)
        quantiles = stdtrit(np.arange(1, 1002), _UPPER)[(freedom + borrowed - 1).clip(0, 1000).astype(int)]
        return np.maximum(np.where(freedom + borrowed >= 0.99, quantiles * np.sqrt(ratios), 0), ndtri(_UPPER))

    def _weights(self, correlation: float) -> np.ndarray:
        alike = self._echoes + correlation * (self._match_size - self._echoes)
        return self.tie_weights[self.judge][self._bout] / alike[self._match]

    def _echoes_between_judges(self) -> np.ndarray:
        """How many votes on each comparison are worth one, where judges vote on it again and again.

        No column says which votes belong together, but if some do, tallies differ less than by chance.
        """
        if not (self._count > 1).any():
            return np.ones(len(self._match_size))
        shown, _ = group(self._match, self._a < self._b)
        judges, count, total = (np.bincount(shown, own) for own in (None, self._count, self._sum))
        explained = np.bincount(shown, self._sum**2 / self._count)
        within = (np.bincount(shown, self._squares) - explained).clip(0) / (count - judges).clip(1)
        seen, due = (explained - total**2 / count) @ (count > judges), (judges - 1) @ within
        is_clear = due - seen > 2 * np.sqrt(2 * (judges - 1) @ within**2) + 1e-9
        echoes = 1 + (judges - 1) * (1 - seen / due if is_clear else 0)
        return np.bincount(self._match, self._count * echoes[shown]) / self._match_size

    def _tie_weights(self, judge: np.ndarray) -> np.ndarray:
        """Ties and soft votes vary less than wins and losses, so each of such a judge's votes tells more."""
        softness, count = np.bincount(judge, 4 * (self._sum - self._squares)), np.bincount(judge, self._count)
        usual = softness.sum() / (count.sum() + _BORROWED_VOTES)
        softness = (softness + _BORROWED_VOTES * usual) / (count + _BORROWED_VOTES)
        return 1 / (1 - softness).clip(1 / _MOST_TIE_WEIGHT)


def _copies(cell: np.ndarray, chances: np.ndarray) -> int:
    """How many times over the table holds the same votes, where that is too regular to be chance."""
    counts = np.bincount(3 * cell + np.rint(2 * chances).astype(int))
    return int(np.gcd.reduce(counts)) if np.count_nonzero(counts) >= _FEWEST_COPIED else 1
