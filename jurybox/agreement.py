"""How often two sets of numbers put a pair in the same order."""

from typing import NamedTuple

import numpy as np

from jurybox.grouping import group


class Pairs(NamedTuple):
    ordered: float  # Those that are rated differently.
    lead: float  # Those predicted in order, less those predicted the other way.

    def agreement(self) -> float | None:
        """A predicted tie is half. None where no pair is rated differently."""
        return (1 + self.lead / self.ordered) / 2 if self.ordered else None

    def without(self, other: "Pairs") -> "Pairs":
        return Pairs(self.ordered - other.ordered, self.lead - other.lead)


def pairs_within(predicted: np.ndarray, rated: np.ndarray, groups: np.ndarray) -> Pairs:
    """Counted through one Kendall's tau, so no pair is ever listed."""
    from scipy.stats import kendalltau  # Importing it takes half a second.

    predicted, rated, groups = (np.unique(own, return_inverse=True)[1] for own in (predicted, rated, groups))
    # Ranked by group first, pairs across groups all agree, and are taken out again.
    predicted, rated = group(groups, predicted)[0], group(groups, rated)[0]
    untied, ordered, across = map(_unequal_pairs, (predicted, rated, groups))
    lead = (
        round(kendalltau(predicted, rated).statistic * np.sqrt(ordered * untied)) if ordered * untied else 0
    )
    return Pairs(ordered - across, lead - across)


def pairwise_agreement(predicted: np.ndarray, rated: np.ndarray, groups: np.ndarray) -> float | None:
    """The share of differently rated pairs within a group that are predicted in order."""
    return pairs_within(predicted, rated, groups).agreement()


def _unequal_pairs(ranks: np.ndarray) -> float:
    counts = np.bincount(ranks)
    return float(len(ranks) ** 2 - counts @ counts) / 2
