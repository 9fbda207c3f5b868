"""A scorer's errors on the test ratings, beside those of each person's own median."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from jurybox.agreement import pairwise_agreement
from jurybox.folder import Summary
from jurybox.scorer.metrics import individual_mae
from jurybox.scorer.predicting import Cell
from jurybox.study import Rating


def evaluate_criterion(ratings: Sequence[Rating], scores: Mapping[Cell, float], width: float) -> Summary:
    """For one criterion's ratings of both splits. Errors are shares of the range's `width`."""
    tests = [rating for rating in ratings if rating.is_test]
    figures = _measure(np.array([scores[rating[:3]] for rating in tests]), tests, width)
    known = defaultdict(list)
    for rating in ratings:
        if not rating.is_test:
            known[rating.person].append(rating.score)
    baseline = None
    if known:
        medians = {person: np.median(own) for person, own in known.items()}
        overall = np.median(np.concatenate(list(known.values())))  # For people with no training rating.
        baseline = _measure(np.array([medians.get(rating.person, overall) for rating in tests]), tests, width)
    return {"ratings": len(tests), **figures, "own_median": baseline}


def _measure(predicted: np.ndarray, tests: Sequence[Rating], width: float) -> Summary:
    rated, people = np.array([rating.score for rating in tests]), [rating.person for rating in tests]
    _, case = np.unique([rating.case for rating in tests], return_inverse=True)
    for_everybody = (np.bincount(case, predicted) / np.bincount(case))[case]
    return {
        "individual_mae": individual_mae(predicted, rated, people) / width,
        "aggregated_mae": individual_mae(for_everybody, rated, people) / width,
        "agreement": pairwise_agreement(predicted, rated, np.array(people)),
    }
