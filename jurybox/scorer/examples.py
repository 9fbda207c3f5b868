"""What the scorer learns from: targets from ratings or a scale, with whole cases held out."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from jurybox.errors import InputError
from jurybox.people import Person
from jurybox.scorer.layout import TOP_DIGIT
from jurybox.scorer.recipe import Recipe
from jurybox.sources import Source
from jurybox.spec import Spec
from jurybox.study import NOBODY, Case, Rating, Study
from jurybox.tables import Table

_MOST_LEVELS = 11
_FEWEST_A_PERSON = 16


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
    calibration: list[Example]  # Held out too. Their targets are ratings, in the study's range.
    is_ordinal: bool
    people: dict[str, Person]  # Their histories hold nothing that is held out.
    cases: dict[str, Case]


def from_ratings(study: Study, spec: Spec) -> dict[str, list[Example]]:
    low, high = spec.range
    examples: dict[str, list[Example]] = {criterion: [] for criterion in spec.criteria}
    for rating in study.ratings:
        if study.may_learn(rating.person, rating.case):
            target = TOP_DIGIT * (rating.score - low) / (high - low)
            examples[rating.criterion].append(Example(rating.person, rating.case, target))
    return examples


def from_scale(study: Study, spec: Spec, path: Source) -> dict[str, list[Example]]:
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


def plan_lesson(
    study: Study, criterion: str, examples: list[Example], recipe: Recipe, span: tuple[float, float]
) -> Lesson:
    random = np.random.default_rng(recipe.seed)
    ratings = [r for r in study.ratings if r.criterion == criterion and study.may_learn(r.person, r.case)]
    labels = {name: case.label() for name, case in study.cases.items()}
    marked = {(r.person, labels[r.case]) for r in ratings if r.is_validation}
    drawn = set() if marked else _held_out_cases(study, criterion, examples, recipe, random)

    def is_held(own: Example | Rating) -> bool:
        return own.case in drawn or (own.person, labels[own.case]) in marked

    turn = dict(zip(sorted(study.profiles), random.permutation(len(study.profiles)).tolist(), strict=True))

    def some(held: Iterable[Example], most: int) -> list[Example]:
        """Person by person, since reading a person costs more than scoring a case, but never only one."""
        ranked = sorted(held, key=lambda e: (turn[e.person], study.cases[e.case].question, e.case))
        # Each person starts at another case, so that all cases are met.
        hands = [list(own) for _, own in groupby(ranked, lambda e: e.person)]
        share = max(_FEWEST_A_PERSON, most // max(len(hands), 1))
        places = [
            (place - n * share) % len(own) // share
            for n, own in enumerate(hands)
            for place in range(len(own))
        ]
        return [ranked[row] for row in sorted(np.argsort(places, kind="stable")[:most])]

    training = sorted(example for example in examples if not is_held(example))
    validation = some(filter(is_held, examples), recipe.validation_examples)
    if len({example.target for example in training}) < 2 or len(validation) < 2:
        raise InputError(
            f"Too little to train {criterion!r} on: it has {len(training)} training targets, "
            f"which must differ, and {len(validation)} for validation."
        )
    calibration = some(
        (Example(r.person, r.case, r.score) for r in ratings if is_held(r)), recipe.calibration_examples
    )
    used = sorted({example.case for example in training + validation + calibration})
    return Lesson(
        criterion,
        training,
        validation,
        calibration,
        _is_ordinal(ratings, span, recipe.ordinal),
        study.people(lambda rating: not is_held(rating)),
        {name: study.cases[name] for name in used},
    )


def _held_out_cases(
    study: Study, criterion: str, examples: list[Example], recipe: Recipe, random: np.random.Generator
) -> set[str]:
    """By question, whose answers meet only each other, or else by text, so that no copy is on both sides."""
    cases = {example.case for example in examples}
    units = {name: case.question or case.label() for name, case in study.cases.items()}
    if len({units[case] for case in cases}) < 4:
        units = {name: case.label() for name, case in study.cases.items()}
    distinct = sorted({units[case] for case in cases})
    if len(distinct) < 4:
        raise InputError(
            f"Too little to train {criterion!r} on: it needs targets that differ on at least 4 cases, "
            f"and has {len(examples)} targets on {len(distinct)} cases."
        )
    count = np.clip(round(recipe.validation * len(distinct)), 2, len(distinct) - 2)
    drawn = random.permutation(len(distinct))[: min(count, recipe.calibration_examples)]
    held = {distinct[position] for position in drawn}
    return {case for case, unit in units.items() if unit in held}


def _is_ordinal(ratings: Sequence[Rating], span: tuple[float, float], wanted: bool | None) -> bool:
    are_whole = all(float(own).is_integer() for own in (*span, *(rating.score for rating in ratings)))
    if wanted and not are_whole:
        raise InputError("train.ordinal needs whole numbers for the range and for every rating.")
    return are_whole and span[1] - span[0] < _MOST_LEVELS if wanted is None else wanted
