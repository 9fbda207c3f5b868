"""What the engine is asked and what it answers. Free of torch, so that a gateway needs none."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from jurybox.errors import InputError, suggest
from jurybox.people import Person
from jurybox.scorer.layout import Layout
from jurybox.study import Case

Precision = Literal["float32", "bfloat16"]


class Query(NamedTuple):
    cases: Sequence[Case]
    person: Person
    criteria: Sequence[str] | None = None  # None for all.

    def checked(self, layouts: dict[str, Layout]) -> list[str]:
        """The criteria to score, of those that `layouts` has."""
        criteria = list(layouts if self.criteria is None else dict.fromkeys(self.criteria))
        for name in criteria:
            if name not in layouts:
                raise InputError(f"criteria: unknown criterion {name!r}. {suggest(name, layouts)}")
        for position, rated in enumerate(self.person.history if criteria else ()):
            name = criteria[0] if rated.criterion is None else rated.criterion
            where = f"person.history.{position}"
            if rated.criterion is None and len(criteria) > 1:
                raise InputError(f"{where}: name its criterion, or ask for one criterion at a time.")
            if name not in layouts:
                raise InputError(f"{where}.criterion: unknown criterion {name!r}. {suggest(name, layouts)}")
            low, high = layouts[name].range
            if not low <= rated.score <= high:
                raise InputError(f"{where}.score: {rated.score:g} is outside {low:g} to {high:g}.")
        return criteria


class Answer(NamedTuple):
    criteria: list[str]
    scores: np.ndarray  # [case, criterion], in the models' own ranges.
    chances: np.ndarray  # [case, criterion, digit]
    shortened: np.ndarray  # [case, criterion]: whether the input lost history in order to fit.
    was_known: bool  # Whether the person needed no reading.

    def rows(self) -> list[dict[str, float]]:
        return [dict(zip(self.criteria, row, strict=True)) for row in self.scores.tolist()]


class Overloaded(RuntimeError):
    """Raised with the seconds after which there should be room."""


def layouts_by_criterion(layouts: Sequence[Layout]) -> dict[str, Layout]:
    owners: dict[str, Layout] = {}
    for layout in layouts:
        for criterion in layout.criteria:
            if criterion in owners:
                raise InputError(f"Two of the models score {criterion!r}. Serve them on separate ports.")
            owners[criterion] = layout
    return owners
