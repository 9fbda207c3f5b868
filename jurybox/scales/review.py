"""All that is written and reported about one criterion's scale."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jurybox.scales.fit import Scale
from jurybox.scales.judges import judges_table
from jurybox.scales.quality import agreement_with_ratings, curves
from jurybox.scales.references import Reference
from jurybox.scales.votes import Votes

_ONE_SIDED = 0.9
_FEWEST_FOR_A_PATTERN = 20


class About(NamedTuple):
    """What is known of the items beside their votes."""

    texts: Mapping[str, str] = {}  # Of cases.
    ratings: Reference | None = None
    direct: Mapping[str, Reference] = {}  # Each judge's scores.
    objects: pa.Table | None = None  # With those that no call has reached.


class Review:
    def __init__(self, scale: Scale, about: About) -> None:
        self.criterion, votes = scale.criterion, scale.source.votes
        self.votes, self.missing_votes = len(votes), int(np.isnan(votes.share_of_a).sum())
        self.items = scale.table()
        self.answerers = scale.answerers() if "answerer" in votes.parts else None
        if about.objects is not None:
            self.items = self._with_unrated(self.items, about.objects)
            if self.answerers is not None:
                names = pa.table({"item": about.objects["answerer"].unique()})
                self.answerers = self._with_unrated(self.answerers, names.filter(pc.field("item") != ""))
        rated = about.ratings.of_items(scale) if about.ratings else None
        self.judges = judges_table(scale, rated)
        scores = {judge: own.of_items(scale) for judge, own in about.direct.items()}
        self.agreement = [] if rated is None else agreement_with_ratings(scale, rated, scores)
        self.curves = curves(scale, rated)
        self.correlation = scale.model.correlation if scale.model else None
        self.warning = _warning(votes) if scale.model and votes.judge is not None else None

    def _with_unrated(self, rated: pa.Table, every: pa.Table) -> pa.Table:
        absent = every.filter(pc.invert(pc.is_in(every["item"], rated["item"])))
        absent = absent.append_column("criterion", pa.repeat(self.criterion, len(absent)))
        return pa.concat_tables([rated, absent], promote_options="permissive")


def _warning(votes: Votes) -> str | None:
    """Where a judge's liking for a side cannot be told from the items' merit."""
    first, second = (np.count_nonzero(votes.share_of_a == share) for share in (1, 0))
    leads = np.bincount(votes.a, minlength=votes.items) - np.bincount(votes.b, minlength=votes.items)
    if first + second < _FEWEST_FOR_A_PATTERN:
        return None
    if not (first and second):
        cause = "Every vote is for the same side, which reads as position bias."
    elif np.abs(leads).sum() > _ONE_SIDED * 2 * len(votes):
        cause = "Items keep to one side, so position bias cannot be told from merit."
    else:
        return None
    return f"{cause} If `a` does not mean shown first, leave out the column `judge`."
