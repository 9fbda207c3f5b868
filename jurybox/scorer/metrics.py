"""How well predictions match people's ratings. A missing prediction counts as the worst one possible."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from jurybox.agreement import pairs_within

Figures = dict[str, float | None]
_RESAMPLED_RATINGS = 1_000_000  # Larger tests get fewer resamples: from 30 to 200.


class Tests(NamedTuple):
    """Test ratings, with their people and cases numbered."""

    ratings: np.ndarray
    people: np.ndarray
    cases: np.ndarray

    def take(self, rows: np.ndarray) -> "Tests":
        return Tests(self.ratings[rows], *(np.unique(own[rows], return_inverse=True)[1] for own in self[1:]))


def for_everybody(predicted: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """Each row's case's median prediction, which the aggregated error judges."""
    order, counts = np.lexsort((predicted, cases)), np.bincount(cases)
    known, starts = np.bincount(cases, ~np.isnan(predicted)).astype(int), np.cumsum(counts) - counts
    middles = [predicted[order[starts + place]] for place in ((known - 1).clip(0) // 2, known // 2)]
    return np.mean(middles, 0)[cases]


def measure(predicted: np.ndarray, shared: np.ndarray, tests: Tests, span: tuple[float, float]) -> Figures:
    """`shared` is what `for_everybody` gives. Only `mae` is in the ratings' own units."""
    (low, high), (ratings, people, _) = span, tests
    worst, is_given = np.maximum(ratings - low, high - ratings), ~np.isnan(predicted)
    errors, shared_errors = (np.where(is_given, np.abs(own - ratings), worst) for own in (predicted, shared))
    sizes = np.bincount(people)

    def over_people(values: np.ndarray) -> float:
        return float(np.mean(np.bincount(people, values)[sizes > 0] / sizes[sizes > 0])) / (high - low)

    pairs = pairs_within(predicted[is_given], ratings[is_given], people[is_given])
    every = pairs if is_given.all() else pairs_within(ratings, ratings, people)
    steps = np.abs(np.floor(predicted + 0.5) - ratings)
    are_whole = bool((ratings % 1 == 0).all()) and high - low >= 1
    return {
        "individual_mae": over_people(errors),
        "aggregated_mae": over_people(shared_errors),
        "mae": float(errors.mean()),
        "exact": float(np.mean(steps == 0)) if are_whole else None,
        "within_one": float(np.mean(steps <= 1)) if are_whole else None,
        "agreement": (pairs.ordered + pairs.lead) / 2 / every.ordered if every.ordered else None,
    }


def compare(
    predictions: Mapping[str, np.ndarray], tests: Tests, span: tuple[float, float]
) -> dict[str, dict]:
    """Each predictor's figures and their 95% intervals. `behind` is its individual MAE less the first's."""
    shared = {name: for_everybody(own, tests.cases) for name, own in predictions.items()}

    def figures(rows: np.ndarray | slice, own: Tests) -> dict[str, Figures]:
        each = {name: measure(predictions[name][rows], shared[name][rows], own, span) for name in predictions}
        first, *others = each.values()
        for other in others:
            other["behind"] = (other["individual_mae"] or 0) - (first["individual_mae"] or 0)
        return each

    draws = [figures(*own) for own in _resamples(tests)]
    results = {}
    for name, own in figures(slice(None), tests).items():
        intervals: dict[str, list[float] | None] = dict.fromkeys(own)
        for metric, value in own.items():
            values = [known for draw in draws if (known := draw[name][metric]) is not None]
            if value is not None and len(values) > 1:
                reach, least = 1.96 * float(np.std(values, ddof=1)), -1 if metric == "behind" else 0
                most = span[1] - span[0] if metric == "mae" else 1
                intervals[metric] = [max(value - reach, least), min(value + reach, most)]
        results[name] = {**own, "missing": int(np.isnan(predictions[name]).sum()), "intervals": intervals}
    return results


def _resamples(tests: Tests) -> Iterator[tuple[np.ndarray, Tests]]:
    """People and cases are both drawn again, as ratings that share either err together (Owen 2007)."""
    random, order, sizes = np.random.default_rng(0), np.argsort(tests.people), np.bincount(tests.people)
    cases, starts = tests.cases.max() + 1, np.cumsum(sizes) - sizes
    for _ in range(np.clip(_RESAMPLED_RATINGS // len(order), 30, 200) if len(order) > 1 else 0):
        drawn = random.integers(len(sizes), size=len(sizes))
        people = np.repeat(np.arange(len(sizes)), sizes[drawn])
        rows = order[
            np.arange(len(people)) + (starts[drawn] - np.cumsum(sizes[drawn]) + sizes[drawn])[people]
        ]
        copies = np.bincount(random.integers(cases, size=cases), minlength=cases)[tests.cases[rows]]
        if len(rows := np.repeat(rows, copies)):
            yield rows, Tests(tests.ratings[rows], np.repeat(people, copies), tests.cases[rows])
