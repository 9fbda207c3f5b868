"""What a method of voting works on and what it gives: objects in pools, and calls that compare them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jurybox.grouping import earlier_in_group, group


class Field(NamedTuple):
    """The objects, by position."""

    axes: Sequence[np.ndarray]  # On each axis, the pool within which each object meets others.
    looks: np.ndarray  # A vote between objects that look the same would be a coin toss.
    parts: Mapping[str, np.ndarray]  # Each object's person, case and answerer, where they apply.


class Calls(NamedTuple):
    a: np.ndarray
    b: np.ndarray
    judge: np.ndarray
    round: np.ndarray

    @classmethod
    def of(cls, pairs: np.ndarray, judge: np.ndarray, number: int) -> "Calls":
        return cls(pairs[:, 0], pairs[:, 1], judge, np.full(len(judge), number))

    @classmethod
    def none(cls) -> "Calls":
        return cls(*np.empty((4, 0), np.int64))

    @property
    def size(self) -> int:
        return len(self.a)

    def take(self, rows: np.ndarray | slice) -> "Calls":
        return Calls(*(column[rows] for column in self))

    def distinct(self) -> "Calls":
        """Without those that repeat an earlier call."""
        return self.take(earlier_in_group(group(self.a, self.b, self.judge)[0]) == 0)

    def joined(self, *later: "Calls") -> "Calls":
        return Calls(*map(np.concatenate, zip(self, *later, strict=True)))


class Outcomes(NamedTuple):
    """Of calls. NaN marks a missing vote or an unknown price."""

    shares: np.ndarray  # [criterion, call]: a's share of the stated verdict.
    chances: np.ndarray  # The same, but the judge's own probability where it is known.
    costs: np.ndarray  # [call], in dollars.
