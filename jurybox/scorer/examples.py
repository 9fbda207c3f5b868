"""What the scorer learns from: targets from ratings or a scale, with whole cases held out."""

import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jurybox.errors import InputError
from jurybox.people import Person
from jurybox.scorer.layout import TOP_DIGIT
from jurybox.scorer.recipe import Recipe
from jurybox.spec import Spec
from jurybox.study import NOBODY, Study
from jurybox.tables import Table


class Example(NamedTuple):
    person: str
    case: str
    target: float  # From 0 to 9, unrounded.
    component: str = ""  # Targets compare only within one.


@dataclass(frozen=True)
class Lesson:
    """Everything that one criterion's adapter is trained, chosen and calibrated on."""

    criterion: str
    training: list[Example]
    validation: list[Example]
    validation_ratings: list[float]  # NaN where nobody rated the example.
    people: dict[str, Person]  # Their histories hold no validation case.
    texts: dict[str, str]


def from_ratings(study: Study, spec: Spec) -> dict[str, list[Example]]:
    low, high = spec.range
    examples: dict[str, list[Example]] = {criterion: [] for criterion in spec.criteria}
    for rating in study.ratings:
        if study.may_learn(rating.person, rating.case):
            target = TOP_DIGIT * (rating.score - low) / (high - low)
            examples[rating.criterion].append(Example(rating.person, rating.case, target))
    return examples


def from_scale(study: Study, spec: Spec, path: Path) -> dict[str, list[Example]]:
    """Min-max map each connected part of the scale onto 0-9, leaving out fillers and pairs held for test."""
    has_people = NOBODY not in study.profiles
    table = Table.read(path, ["rating", "person", "case"] if has_people else ["rating"])
    people = table.references("person", study.profiles) if has_people else [NOBODY] * len(table)
    cases = table.references("case" if "case" in table else "item", study.cases)
    if "criterion" in table or len(spec.criteria) > 1:
        criteria = table.texts("criterion")
    else:
        criteria = [*spec.criteria] * len(table)
    table.require_unique(list(zip(people, cases, criteria, strict=True)), "rating")
    ratings = np.where(table.flags("filler"), np.nan, table.numbers("rating"))
    parts = defaultdict(list)
    for row, component in enumerate(table.texts("component", optional=True)):
        if study.may_learn(people[row], cases[row]) and not math.isnan(ratings[row]):
            parts[criteria[row], component].append(row)
    examples: dict[str, list[Example]] = {criterion: [] for criterion in spec.criteria}
    for (criterion, component), rows in parts.items():
        if criterion in examples and (spread := np.ptp(ratings[rows])):
            targets = (TOP_DIGIT * (ratings[rows] - ratings[rows].min()) / spread).tolist()
            for row, target in zip(rows, targets, strict=True):
                examples[criterion].append(Example(people[row], cases[row], target, component))
    return examples


def plan_lesson(study: Study, criterion: str, examples: list[Example], recipe: Recipe) -> Lesson:
    texts = {example.case: study.cases[example.case].whole_text() for example in examples}
    # Held out by question, whose answers are compared only with each other, or else by text, so that
    # a case listed twice is not on both sides.
    units = {case: study.cases[case].question or text for case, text in texts.items()}
    units = units if len(set(units.values())) >= 4 else texts
    distinct = sorted(set(units.values()))
    if len(distinct) < 4 or len({example.target for example in examples}) < 2:
        raise InputError(
            f"Too little to train {criterion!r} on: it needs targets that differ on at least 4 cases, "
            f"and has {len(examples)} targets on {len(distinct)} cases."
        )
    random = np.random.default_rng(recipe.seed)
    count = np.clip(round(recipe.validation * len(distinct)), 2, len(distinct) - 2)
    drawn = random.permutation(len(distinct))[: min(count, recipe.validation_examples)]
    held_units = {distinct[position] for position in drawn}
    held_out = {case for case, unit in units.items() if unit in held_units}

    rated = {(r.person, r.case): r.score for r in study.ratings if r.criterion == criterion and not r.is_test}
    turn = dict(zip(sorted(study.profiles), random.permutation(len(study.profiles)).tolist(), strict=True))
    # Person by person, since reading a person costs more than scoring a case.
    validation = sorted(
        (e for e in examples if e.case in held_out), key=lambda e: (turn[e.person], units[e.case], e.case)
    )
    validation = validation[: recipe.validation_examples]
    return Lesson(
        criterion,
        training=sorted(example for example in examples if example.case not in held_out),
        validation=validation,
        validation_ratings=[rated.get((example.person, example.case), math.nan) for example in validation],
        people=study.people(without_cases=held_out),
        texts=texts,
    )
