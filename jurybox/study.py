"""A study's cases, people and ratings, read and checked against each other."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from jurybox.images import Image, read_texts_and_images
from jurybox.people import Person, Rated
from jurybox.sources import Source, TableFile
from jurybox.spec import Spec
from jurybox.table_files import column_key
from jurybox.tables import Table

NOBODY = ""  # The person of a study without people.
Cell = tuple[str, str, str]  # Person, case, criterion.


class Case(NamedTuple):
    text: str
    question: str = ""
    image: Image | None = None

    def whole_text(self) -> str:
        return f"Question: {self.question}\nAnswer: {self.text}" if self.question else self.text

    def label(self) -> str:
        """How a scorer's history shows it, and what tells it from other cases."""
        return (
            f"[image {self.image.digest[:8]}] {self.whole_text()}".strip()
            if self.image
            else self.whole_text()
        )


class Rating(NamedTuple):
    person: str
    case: str
    criterion: str
    score: float
    is_test: bool
    is_validation: bool = False


@dataclass(frozen=True)
class Study:
    cases: dict[str, Case]
    profiles: dict[str, dict[str, str]]
    ratings: list[Rating]
    answerers: dict[str, str] = field(default_factory=dict)  # Of every case, or of none.

    def may_learn(self, person: str, case: str) -> bool:
        """False for a pair with a test rating, under any criterion or any id of the same text."""
        return (person, self.cases[case]) not in self._tested

    @cached_property
    def _tested(self) -> set[tuple[str, Case]]:
        return {(rating.person, self.cases[rating.case]) for rating in self.ratings if rating.is_test}

    def people(self, shows: Callable[[Rating], bool] = lambda _: True) -> dict[str, Person]:
        """Everyone with those of their ratings that it `shows`. Test ratings never enter a history."""
        histories = defaultdict(list)
        for rating in self.ratings:
            if not rating.is_test and shows(rating):
                label = self.cases[rating.case].label()
                histories[rating.person].append(Rated(label, rating.score, rating.criterion))
        return {person: Person(profile, histories[person]) for person, profile in self.profiles.items()}

    def people_for_judges(self) -> dict[str, Person]:
        """A judge can make nothing of a score without its image."""
        return self.people(lambda rating: not self.cases[rating.case].image)


def load_study(spec: Spec, command: str) -> Study:
    spec.require(command, "criteria", "cases")
    assert spec.cases
    cases, answerers = _read_cases(spec.cases)
    profiles = read_profiles(spec.people) if spec.people else {}
    ratings = _read_ratings(spec, cases, profiles) if spec.ratings else []
    return Study(
        cases, profiles or {rating.person: {} for rating in ratings} or {NOBODY: {}}, ratings, answerers
    )


def read_profiles(path: Source) -> dict[str, dict[str, str]]:
    table = Table.read(path, ["id"])
    names = [name for name in table.data.column_names if column_key(name) != "id"]
    columns = {name: table.texts(name, optional=True) for name in names}
    return {person: {name: columns[name][row] for name in names} for row, person in enumerate(table.ids())}


def read_pairs(path: Source, study: Study) -> list[tuple[str, str]]:
    has_people = NOBODY not in study.profiles
    table = Table.read(path, ["person", "case"] if has_people else ["case"])
    people = table.references("person", study.profiles) if has_people else [NOBODY] * len(table)
    return list(dict.fromkeys(zip(people, table.references("case", study.cases), strict=True)))


def cases_of(table: Table, folder: Path) -> list[Case]:
    """Images' paths are relative to `folder`."""
    texts, images = read_texts_and_images(table, folder)
    return list(map(Case, texts, table.texts("question", optional=True), images))


def _read_cases(path: TableFile) -> tuple[dict[str, Case], dict[str, str]]:
    table = Table.read(path, ["id"], ["text", "image", "question"])
    cases = cases_of(table, path.file.parent)
    ids, answerers = table.ids(), table.texts("answerer", optional=True)
    by_case = dict(zip(ids, answerers, strict=True)) if any(answerers) else {}
    return dict(zip(ids, cases, strict=True)), by_case


def _read_ratings(spec: Spec, cases: dict[str, Case], profiles: dict[str, dict[str, str]]) -> list[Rating]:
    assert spec.ratings
    table = Table.read(spec.ratings, ["case", "score"], ["person"])
    if profiles:
        people = table.references("person", profiles)
    else:
        people = table.texts("person") if "person" in table else [NOBODY] * len(table)
    if "criterion" in table or len(spec.criteria) > 1:
        criteria = table.references("criterion", spec.criteria)
    else:
        criteria = [*spec.criteria] * len(table)
    keys = list(zip(people, table.references("case", cases), criteria, strict=True))
    table.require_unique(keys, "case")
    splits = table.texts("split") if "split" in table else ["train"] * len(table)
    low, high = spec.range
    ratings = []
    for row, (key, score, split) in enumerate(
        zip(keys, table.numbers("score").tolist(), splits, strict=True)
    ):
        if split.lower() not in ("train", "validation", "test"):
            table.fail(row, "split", f"{split!r} is not 'train', 'validation' or 'test'.")
        if math.isnan(score):
            continue
        if not low <= score <= high:
            table.fail(row, "score", f"{score:g} is outside the spec's range, {low:g} to {high:g}.")
        ratings.append(Rating(*key, score, split.lower() == "test", split.lower() == "validation"))
    return ratings
