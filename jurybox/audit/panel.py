"""The smallest panel of evaluators whose mean stands for the mean of them all."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jurybox.audit.estimates import FEWEST_QUESTIONS
from jurybox.audit.views import View

DEFAULT_ERROR = 0.25  # Of the standard deviation of the whole set's mean score.
_FOLDS = 4
_FEWEST_SHARED_ANSWERS = 8


class Panel(NamedTuple):
    criterion: str | None
    judges: list[str]
    of: int
    error: float  # The RMSE of its mean, apart from a constant offset, on questions that did not choose it.
    wanted_error: float
    errors_by_size: list[float]
    uses_predictions: bool


def recommend_panels(views: Sequence[View], wanted_error: float | None, seed: int) -> list[Panel]:
    """Criteria with the same evaluators get the same panel, and each its own error."""
    groups: dict[tuple[str, ...], list[View]] = {}
    for view in views:
        shared = ((~np.isnan(view.values)).sum(2) > 1).sum()
        is_comparable = shared >= _FEWEST_SHARED_ANSWERS and len(view.comparable_groups()) == 1
        if is_comparable and len(view.questions) >= FEWEST_QUESTIONS:
            groups.setdefault(tuple(view.evaluators), []).append(view)
    random = np.random.default_rng(seed)
    return [panel for own in groups.values() for panel in _recommend(own, wanted_error, random)]


def _recommend(views: Sequence[View], wanted_error: float | None, random: np.random.Generator) -> list[Panel]:
    names = views[0].evaluators
    grams, spreads = np.zeros((len(views), _FOLDS, len(names), len(names))), np.zeros(len(views))
    for place, view in enumerate(views):
        centred = view.imputed - view.imputed.mean((0, 1))
        whole = centred.mean(2, keepdims=True)
        spreads[place] = whole.std()
        for fold, questions in enumerate(np.array_split(random.permutation(len(centred)), _FOLDS)):
            gaps = (centred[questions] - whole[questions]).reshape(-1, len(names))
            grams[place, fold] = gaps.T @ gaps / whole.size
    wanted = DEFAULT_ERROR * spreads if wanted_error is None else np.full(len(views), wanted_error)
    folds = np.tensordot(1 / wanted.clip(1e-9) ** 2, grams, 1)  # Criteria may have different scales.
    total, trials, chosen, errors = (
        folds.sum(0),
        [list[int]() for _ in folds],
        list[int](),
        list[np.ndarray](),
    )
    while not errors or ((errors[-1] > wanted + 1e-9).any() and len(chosen) < len(names)):
        trials = [_grown(trial, total - fold) for trial, fold in zip(trials, folds, strict=True)]
        squares = [grams[:, fold][:, trial][:, :, trial].mean((1, 2)) for fold, trial in enumerate(trials)]
        errors.append(np.sqrt(np.sum(squares, 0).clip(0)))
        chosen = _grown(chosen, total)
    judges = [names[e] for e in sorted(chosen)]
    return [
        Panel(view.criterion, judges, len(names), own[-1], allowed, own, bool(np.isnan(view.values).any()))
        for view, own, allowed in zip(views, np.transpose(errors).tolist(), wanted.tolist(), strict=True)
    ]


def _grown(panel: list[int], gram: np.ndarray) -> list[int]:
    """Adds the best evaluator, then exchanges members for as long as that helps."""

    def added_costs(others: list[int]) -> np.ndarray:
        costs = 2 * gram[others].sum(0) + gram.diagonal()
        costs[others] = np.inf
        return costs

    panel, unchanged, tolerance = [*panel, int(added_costs(panel).argmin())], 0, 1e-9 * gram.trace()
    while unchanged < len(panel):
        leaving, *panel = panel
        costs = added_costs(panel)
        helps = costs.min() < costs[leaving] - tolerance
        panel, unchanged = [*panel, int(costs.argmin()) if helps else leaving], 0 if helps else unchanged + 1
    return panel
