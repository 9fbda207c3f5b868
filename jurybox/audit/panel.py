"""The smallest panel of evaluators whose mean stands for the mean of them all."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jurybox.audit.estimates import FEWEST_QUESTIONS
from jurybox.audit.views import View

DEFAULT_ERROR = 0.25  # Of the standard deviation of the whole set's mean score.
_FOLDS = 4


class Panel(NamedTuple):
    criteria: list[str]
    judges: list[str]
    of: int
    error: float  # The RMSE of its mean, apart from a constant offset, on questions that did not choose it.
    wanted_error: float
    errors_by_size: list[float]
    uses_predictions: bool


def recommend_panels(views: Sequence[View], wanted_error: float | None, seed: int) -> list[Panel]:
    """One panel for criteria that have the same evaluators."""
    groups: dict[tuple[str, ...], list[View]] = {}
    for view in views:
        if len(view.evaluators) > 1 and len(view.questions) >= FEWEST_QUESTIONS:
            groups.setdefault(tuple(view.evaluators), []).append(view)
    return [_recommend(own, wanted_error, np.random.default_rng(seed)) for own in groups.values()]


def _recommend(views: Sequence[View], wanted: float | None, random: np.random.Generator) -> Panel:
    names = views[0].evaluators
    grams, answers, spread = np.zeros((_FOLDS, len(names), len(names))), 0, 0.0
    for view in views:
        centred = view.imputed - view.imputed.mean((0, 1))
        whole = centred.mean(2, keepdims=True)
        answers, spread = answers + whole.size, spread + float(np.vdot(whole, whole))
        for fold, questions in enumerate(np.array_split(random.permutation(len(centred)), _FOLDS)):
            gaps = (centred[questions] - whole[questions]).reshape(-1, len(names))
            grams[fold] += gaps.T @ gaps
    wanted = DEFAULT_ERROR * np.sqrt(spread / answers) if wanted is None else wanted
    total, panels, errors = grams.sum(0), [list[int]() for _ in grams], list[float]()
    chosen: list[int] = []
    while not errors or (errors[-1] > wanted + 1e-9 and len(chosen) < len(names)):
        panels = [_grown(panel, total - gram) for panel, gram in zip(panels, grams, strict=True)]
        squares = sum(gram[np.ix_(panel, panel)].mean() for panel, gram in zip(panels, grams, strict=True))
        errors.append(float(np.sqrt(max(squares, 0) / answers)))
        chosen = _grown(chosen, total)
    criteria = [view.criterion for view in views if view.criterion]
    is_partial = any(np.isnan(view.values).any() for view in views)
    return Panel(
        criteria,
        [names[e] for e in sorted(chosen)],
        len(names),
        errors[-1],
        float(wanted),
        errors,
        is_partial,
    )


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
