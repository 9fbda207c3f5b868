"""Choosing the pairs of a study to score. They are kept as numbers, since there may be millions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from jurybox.errors import InputError, suggest
from jurybox.scorer.saved import SavedModel
from jurybox.spec import Spec
from jurybox.study import Cell, Study, read_pairs

MOST_PREDICTIONS = 100_000_000
_ROWS_A_TABLE = 1 << 20


def check_compatible(saved: SavedModel, spec: Spec) -> None:
    for criterion, question in spec.criteria.items():
        if criterion not in saved.layout.criteria:
            hint = suggest(criterion, saved.layout.criteria)
            raise InputError(f"The model was not trained on the criterion {criterion!r}. {hint}")
        if question != saved.layout.criteria[criterion]:
            raise InputError(
                f"The model learnt {criterion!r} as {saved.layout.criteria[criterion]!r}; the spec differs."
            )
    if spec.range != tuple(saved.layout.range):
        raise InputError(
            f"The model's range is {list(saved.layout.range)}, but the spec's is {list(spec.range)}."
        )


@dataclass(frozen=True)
class Wanted:
    names: tuple[list[str], ...]  # Of people, cases and criteria.
    cells: np.ndarray  # Flat positions in [person, case, criterion].

    @classmethod
    def of(cls, spec: Spec, study: Study, cells: Iterable[Cell]) -> Self:
        names = list(study.profiles), list(study.cases), list(spec.criteria)
        people, cases, criteria = ({name: place for place, name in enumerate(own)} for own in names)
        flat = ((people[p] * len(cases) + cases[c]) * len(criteria) + criteria[k] for p, c, k in cells)
        return cls(names, np.fromiter(flat, np.int64))

    @classmethod
    def by_spec(cls, spec: Spec, study: Study) -> Self:
        """The spec's pairs; by default every person and case with no rating."""
        if spec.pairs:
            pairs = read_pairs(spec.pairs, study)
            return cls.of(spec, study, ((*pair, name) for pair in pairs for name in spec.criteria))
        if (count := len(study.profiles) * len(study.cases) * len(spec.criteria)) > MOST_PREDICTIONS:
            raise InputError(
                f"That is {count:,} scores, over the limit of {MOST_PREDICTIONS:,}. List some in `pairs`."
            )
        rated, is_open = cls.of(spec, study, (rating[:3] for rating in study.ratings)), np.ones(count, bool)
        is_open[rated.cells] = False
        return cls(rated.names, np.flatnonzero(is_open))

    def places(self, rows: slice = slice(None)) -> tuple[np.ndarray, ...]:
        return np.unravel_index(self.cells[rows], [len(own) for own in self.names])

    def tables(self, scores: np.ndarray) -> Iterator[pa.Table]:
        """The predictions, a part at a time."""
        names = [pa.array([name or None for name in own], pa.string()) for own in self.names]
        for start in range(0, max(len(scores), 1), _ROWS_A_TABLE):
            rows = slice(start, start + _ROWS_A_TABLE)
            columns = [own.take(places) for own, places in zip(names, self.places(rows), strict=True)]
            yield pa.table([*columns, scores[rows]], names=["person", "case", "criterion", "score"])
