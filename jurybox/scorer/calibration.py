"""From the expected digit to the users' own range."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression

from jurybox.scorer.layout import TOP_DIGIT

FEWEST_RATINGS = 20
_RATINGS_A_KNOT = 40
_MOST_KNOTS = 6
_LINEAR_SHARE = 0.02  # Keeps the map strictly increasing, so that calibration never ties two cases.


@dataclass(frozen=True)
class Calibration:
    """An increasing piecewise-linear map, and the number of held-out ratings that it rests on."""

    digits: list[float]
    scores: list[float]
    ratings: int

    def __call__(self, digits: np.ndarray) -> np.ndarray:
        return np.interp(digits, self.digits, self.scores)

    @classmethod
    def fit(cls, digits: np.ndarray, ratings: np.ndarray, span: tuple[float, float]) -> Self:
        """Join the medians of equal-sized bins, since a median minimises absolute error."""
        if len(ratings) < FEWEST_RATINGS:
            return cls([0, TOP_DIGIT], list(span), 0)
        bins = np.array_split(np.argsort(digits), np.clip(len(ratings) // _RATINGS_A_KNOT, 2, _MOST_KNOTS))
        knots = np.array([0, *(np.median(digits[rows]) for rows in bins), TOP_DIGIT])
        medians = isotonic_regression([np.median(ratings[rows]) for rows in bins]).x
        linear = np.interp(knots, [0, TOP_DIGIT], span)
        scores = linear + (1 - _LINEAR_SHARE) * (np.array([span[0], *medians, span[1]]) - linear)
        return cls(knots.tolist(), scores.tolist(), len(ratings))
