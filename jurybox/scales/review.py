"""All that is written and reported about one criterion's scale."""

from collections.abc import Mapping

import numpy as np

from jurybox.scales.fit import Scale
from jurybox.scales.judges import judges_table
from jurybox.scales.quality import agreement_with_ratings, curves
from jurybox.scales.references import Reference

_ONE_SIDED = 0.9


class Review:
    def __init__(self, scale: Scale, ratings: Reference | None, direct: Mapping[str, Reference]) -> None:
        self.criterion, votes = scale.criterion, scale.source.votes
        self.votes, self.missing_votes = len(votes), int(np.isnan(votes.share_of_a).sum())
        self.items = scale.table()
        self.answerers = scale.answerers() if "answerer" in votes.parts else None
        rated = ratings.of_items(scale) if ratings else None
        self.judges = judges_table(scale, rated)
        scores = {judge: own.of_items(scale) for judge, own in direct.items()}
        self.agreement = [] if rated is None else agreement_with_ratings(scale, rated, scores)
        self.curves = curves(scale, rated)
        self.correlation = scale.model.correlation if scale.model else None
        leads = np.bincount(votes.a, minlength=votes.items) - np.bincount(votes.b, minlength=votes.items)
        # Where items keep to one side, a judge's liking for that side cannot be told from their merit.
        self.is_one_sided = votes.judge is not None and np.abs(leads).sum() > _ONE_SIDED * 2 * len(votes)
