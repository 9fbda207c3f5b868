"""A scorer's errors on the test ratings, beside simple baselines and judges, for known and unseen people."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import product

import numpy as np

from jurybox.folder import Summary
from jurybox.scorer.metrics import Tests, compare
from jurybox.study import Rating

SCORER = "scorer"
BASELINES = {
    "overall_median": "the median of all training ratings",
    "own_median": "each person's training median",
    "case_median": "each case's training median",
    "person_and_case": "the case's median plus the person's usual offset",
}
JUDGE = "judge:"


def evaluate_criterion(
    ratings: Sequence[Rating],
    predictions: Mapping[str, np.ndarray],
    learnt: Mapping[str, np.ndarray],
    span: tuple[float, float],
) -> Summary:
    """For one criterion's ratings of all splits. The mappings follow the test ratings' order.

    The scorer's figures stand at the top, and those of the others under their names.
    """
    tested = [rating for rating in ratings if rating.is_test]
    people, cases = (np.unique([own[side] for own in tested], return_inverse=True)[1] for side in (0, 1))
    tests = Tests(np.array([rating.score for rating in tested]), people, cases)
    everyone = {SCORER: predictions[SCORER], **_baselines(ratings, tested, span), **predictions}

    def figures(rows: np.ndarray) -> Summary:
        results = compare({name: own[rows] for name, own in everyone.items()}, tests.take(rows), span)
        return {"ratings": int(rows.sum()), **results.pop(SCORER), **results}

    whole, parts, word = figures(np.ones(len(tested), bool)), {}, {True: "known", False: "unseen"}
    for knows_person, knows_case in product(word, word):
        rows = (learnt["people"] == knows_person) & (learnt["cases"] == knows_case)
        if rows.any():
            parts[f"{word[knows_person]} people, {word[knows_case]} cases"] = (
                whole if rows.all() else figures(rows)
            )
    return whole | {"parts": parts}


def _baselines(
    ratings: Sequence[Rating], tested: Sequence[Rating], span: tuple[float, float]
) -> dict[str, np.ndarray]:
    """A person or case with no training rating gets the overall median."""
    if not (known := [rating for rating in ratings if not rating.is_test]):
        return {}
    overall = float(np.median([rating.score for rating in known]))
    of_people, of_cases = (_medians((own[side], own.score) for own in known) for side in (0, 1))
    by_case = np.array([of_cases.get(rating.case, overall) for rating in tested])
    baselines = {
        "overall_median": np.full(len(tested), overall),
        "own_median": np.array([of_people.get(rating.person, overall) for rating in tested]),
    }
    if any(rating.case in of_cases for rating in tested):
        offsets = _medians((rating.person, rating.score - of_cases[rating.case]) for rating in known)
        both = by_case + [offsets.get(rating.person, 0) for rating in tested]
        baselines |= {"case_median": by_case, "person_and_case": both.clip(*span)}
    return baselines


def _medians(scores: Iterable[tuple[object, float]]) -> dict[object, float]:
    lists = defaultdict(list)
    for name, score in scores:
        lists[name].append(score)
    return {name: float(np.median(own)) for name, own in lists.items()}
