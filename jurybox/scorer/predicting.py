"""Choosing the pairs of a study to score, and scoring them person by person."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from uuid import UUID, uuid4

from jurybox.errors import InputError, suggest
from jurybox.people import Person
from jurybox.scorer.saved import SavedModel
from jurybox.spec import Spec
from jurybox.study import Case, Cell, Study, read_pairs

if TYPE_CHECKING:
    from jurybox.scorer.scorer import Scorer

MOST_PREDICTIONS = 50_000_000
_CASES_A_PART = 512


class Part(NamedTuple):
    """Some of one person's cases on one criterion."""

    person: Person
    criterion: str
    cases: list[Case]
    cells: list[Cell]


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


def wanted_cells(spec: Spec, study: Study) -> list[Cell]:
    """The spec's pairs; by default every person and case with no rating."""
    if spec.pairs:
        return [(*pair, criterion) for pair in read_pairs(spec.pairs, study) for criterion in spec.criteria]
    if (count := len(study.profiles) * len(study.cases) * len(spec.criteria)) > MOST_PREDICTIONS:
        raise InputError(
            f"That is {count:,} scores, over the limit of {MOST_PREDICTIONS:,}. List some in `pairs`."
        )
    rated = {rating[:3] for rating in study.ratings}
    return [cell for cell in product(study.profiles, study.cases, spec.criteria) if cell not in rated]


def split_by_person(study: Study, cells: Iterable[Cell]) -> list[Part]:
    people, grouped = study.people(), defaultdict(list)
    for cell in cells:
        grouped[cell[0], cell[2]].append(cell)
    return [
        Part(people[person], criterion, [study.cases[case] for _, case, _ in some], some)
        for (person, criterion), own in grouped.items()
        for some in (own[start : start + _CASES_A_PART] for start in range(0, len(own), _CASES_A_PART))
    ]


class PartScorer:
    """Scores parts, loading the model once in each process that it is sent to."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._identity = folder, uuid4()

    def __call__(self, part: Part) -> tuple[list[float], int]:
        """The scores, and how many of their inputs lost history."""
        scorer = _load(self._folder, self._identity)
        before, scores = scorer.shortened, scorer.score(part.cases, part.person, [part.criterion])
        return [score[part.criterion] for score in scores], scorer.shortened - before


@lru_cache(maxsize=1)
def _load(folder: Path, identity: UUID) -> "Scorer":
    """`identity` keeps a reused worker from scoring with an earlier model of the same folder."""
    from jurybox.scorer.scorer import Scorer

    return Scorer.load(folder, cache_bytes=1 << 29)
