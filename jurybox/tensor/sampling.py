"""Choosing which cells to pay for, round by round. All follows from the scores so far, so a rerun resumes."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from jurybox.judging.board import NOT_SAMPLED
from jurybox.judging.verdicts import Verdicts
from jurybox.spec import Fill
from jurybox.tensor.completion import complete
from jurybox.tensor.modes import other_modes

_ROUNDS = 4
_ROUND_SHARE, _SMALLEST_ROUND = 0.05, 100  # Toward a wanted error.
_CHECKED_SHARE = 0.1  # Of the cells asked. These are random, so the error on them stands for the rest.
_GREED = 4  # A cell's chance grows with this power of its prediction's likely error.
_STANDARD_ERRORS = 1.645
_FEWEST_CHECKED = 100  # Fewer could all miss the rare large errors.
_TRIES_OF_A_SILENT_EVALUATOR = 5


class Check(NamedTuple):
    rmse: float
    at_most: float  # With about 95% confidence.


def choose_cells(
    deviations: np.ndarray, asked: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Flat positions: unscored items first, then each answer's most doubtful evaluators, answer by answer."""
    urgency = _GREED * np.log(deviations + 1e-12) + random.gumbel(size=asked.shape)
    turn = np.where(asked, np.inf, -urgency).argsort(-1).argsort(-1) + random.random(asked.shape)
    turn[asked] = np.inf
    for mode in range(asked.ndim):
        by_item = np.moveaxis(turn, mode, 0)
        is_covered = (asked | (turn < 0)).any(other_modes(asked, mode))
        for item in np.flatnonzero(~is_covered):
            by_item[item].flat[by_item[item].argmin()] = -1
    return np.argsort(turn, None, "stable")[: min(count, (~asked).sum())]


class Sampler:
    def __init__(self, fill: Fill, rows: np.ndarray, judges: list[str], seed: int) -> None:
        """`rows` is `FillPlan.cells`. Each criterion is a tensor of its own."""
        self._target, self._judges, self._seed = fill.target_rmse, judges, seed
        self._rows = np.concatenate([rows] * len(judges), -1)
        self._judge_of = np.broadcast_to(np.arange(len(judges)).repeat(rows.shape[-1]), self._rows.shape)
        self._is_cell = self._rows >= 0
        cells = int(self._is_cell.sum())
        self.limit = min(math.ceil(round((fill.share or 1) * cells, 6)), fill.calls or cells)
        toward_target = max(math.ceil(_ROUND_SHARE * cells), _SMALLEST_ROUND) if self._target else cells
        self._round = min(math.ceil(self.limit / _ROUNDS), toward_target)
        self._asked = np.zeros(self._rows.shape, bool)
        self._check_order = np.random.default_rng(seed).permutation(np.flatnonzero(self._is_cell[0]))
        self.checks: list[Check | None] = [None] * len(rows)  # By criterion.

    def sampled(self) -> dict[str, np.ndarray]:
        return {name: self._rows[self._asked & (self._judge_of == j)] for j, name in enumerate(self._judges)}

    def extend(self, verdicts: Mapping[str, Verdicts], *, at_once: bool = False) -> bool:
        """Choose another round, given what is known. False once the calls are spent or the error is met."""
        values = self._learn(verdicts)
        fits = [self._check(criterion, own) for criterion, own in enumerate(values)]
        asked_before = int(self._asked.sum())
        left = self.limit - asked_before
        count = left if at_once else min(left, self._round - asked_before % self._round)
        unfinished = [
            c
            for c in range(len(values))
            if (self._is_cell[c] & ~self._asked[c]).any() and not self._is_met(c)
        ]
        unfinished.sort(key=lambda criterion: self._asked[criterion].sum())
        for place, criterion in enumerate(unfinished if count > 0 else ()):
            own = (count + len(unfinished) - 1 - place) // len(unfinished)
            self._add(
                criterion, own, fits[criterion], np.random.default_rng([self._seed, criterion, asked_before])
            )
        return self._asked.sum() > asked_before

    def _learn(self, verdicts: Mapping[str, Verdicts]) -> np.ndarray:
        values = np.full(self._rows.shape, np.nan)
        for j, name in enumerate(self._judges):
            own = self._is_cell & (self._judge_of == j)
            scores = verdicts[name].column("value", pa.float64()).to_numpy(zero_copy_only=False)
            was_asked = np.array([v.status != NOT_SAMPLED for v in verdicts[name].distinct])[
                verdicts[name].codes
            ]
            values[own], self._asked[own] = scores[self._rows[own]], was_asked[self._rows[own]]
        return values

    def _check(self, criterion: int, values: np.ndarray) -> np.ndarray:
        """Measures the error on hidden random cells. Gives each cell's likely error, or NaN to skip it."""
        asked = self._asked[criterion]
        in_order = np.append(asked.flat[self._check_order], False)
        hidden = self._check_order[: min(in_order.argmin(), _checked(asked.sum()))]
        hidden, rest = hidden[~np.isnan(values.flat[hidden])], values.copy()
        rest.flat[hidden] = np.nan
        if np.isnan(rest).all():
            return np.ones(values.shape)
        completion = complete(rest, self._seed)
        if len(hidden) >= 0.8 * _FEWEST_CHECKED:
            squares = (completion.values.flat[hidden] - values.flat[hidden]) ** 2
            reach = _STANDARD_ERRORS * squares.std(ddof=1) / math.sqrt(len(squares))
            # The model has seen large errors among the known cells that the hidden ones may lack.
            expected = np.mean(completion.deviations.flat[hidden] ** 2)
            bound = math.sqrt(max(squares.mean() + reach, expected))
            self.checks[criterion] = Check(math.sqrt(squares.mean()), bound)
        is_silent = np.isnan(values).all((0, 1)) & (asked.sum((0, 1)) >= _TRIES_OF_A_SILENT_EVALUATOR)
        return np.where(is_silent, np.nan, completion.deviations)

    def _is_met(self, criterion: int) -> bool:
        check = self.checks[criterion]
        return bool(self._target and check and check.at_most <= self._target)

    def _add(self, criterion: int, count: int, deviations: np.ndarray, random: np.random.Generator) -> None:
        asked = self._asked[criterion]
        checked = self._check_order[: _checked(asked.sum() + count)]
        checked = checked[~asked.flat[checked]][:count]
        asked.flat[checked] = True
        asked.flat[
            choose_cells(
                deviations,
                asked | ~self._is_cell[criterion] | np.isnan(deviations),
                count - len(checked),
                random,
            )
        ] = True


def _checked(asked: int) -> int:
    return max(int(_CHECKED_SHARE * asked), min(_FEWEST_CHECKED, asked // 2))
