"""A table of votes as arrays, in our own layout or Chatbot Arena's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jurybox.errors import InputError
from jurybox.tables import Table

HEADERS = ("a", "b", "model_a", "model_b", "winner")
PARTS = ("person", "case", "answerer")
COLUMNS: tuple[str, ...] = (
    "a",
    "b",
    "winner",
    "judge",
    "criterion",
    "question",
    "chance_a",
    "round",
    "cost_usd",
)
COLUMNS += tuple(f"{part}_{side}" for part in PARTS for side in "ab")
SHARE_OF_A = {"a": 1.0, "b": 0.0, "tie": 0.5, "": np.nan}
_ARENA_SHARE_OF_A = {"model_a": 1.0, "model_b": 0.0} | dict.fromkeys(
    ["tie (bothbad)", "both_bad", "tie (inconsistent)"], 0.5
)
_ARENA_FLAGS = {"winner_model_a": 1.0, "winner_model_b": 0.0, "winner_tie": 0.5}


class Named(NamedTuple):
    """Positions among sorted names, so that nothing depends on the order of rows."""

    codes: np.ndarray
    names: pa.Array


@dataclass(frozen=True)
class Votes:
    items: int
    a: np.ndarray
    b: np.ndarray
    share_of_a: np.ndarray  # 1, 0, 0.5 for a tie, and NaN where the judge gave no verdict.
    chance_of_a: np.ndarray  # The judge's own probability where it is known, else the share.
    judge: np.ndarray | None = None
    question: np.ndarray | None = None
    parts: Mapping[str, np.ndarray] = field(default_factory=dict)  # Each item's person, case and answerer.

    def __len__(self) -> int:
        return len(self.a)

    def take(self, rows: np.ndarray) -> Self:
        names = ("a", "b", "share_of_a", "chance_of_a", "judge", "question")
        return replace(self, **{n: own[rows] for n in names if (own := getattr(self, n)) is not None})

    def judges(self) -> np.ndarray:
        return np.zeros(len(self), np.int64) if self.judge is None else self.judge

    def questions(self) -> np.ndarray:
        return np.zeros(len(self), np.int64) if self.question is None else self.question

    def matches(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What votes on the same comparison have in common, in whichever order it was shown."""
        return self.questions(), np.minimum(self.a, self.b), np.maximum(self.a, self.b)


class VoteTable(NamedTuple):
    votes: Votes
    items: pa.Array
    judges: pa.Array
    parts: Mapping[str, pa.Array]
    table: Table  # The rows that `votes` holds.


def read_votes(table: Table) -> VoteTable:
    is_arena = "a" not in table and "b" not in table and ("model_a" in table or "model_b" in table)
    sides = ("model_a", "model_b") if is_arena else ("a", "b")
    table.require(sides)
    ends, items = _named(table, sides)
    a, b = ends.reshape(2, -1)
    if (is_alone := a == b).any():
        if is_arena and not is_alone.all():  # The arena sometimes draws one model twice.
            return read_votes(table.keep(~is_alone))
        row = int(is_alone.argmax())
        table.fail(row, sides[1], f"{items[a[row]].as_py()!r} is compared with itself.")
    shares = _flagged_shares(table) if is_arena and "winner" not in table else _shares(table)
    judge = _named(table, ["judge"], optional=True)
    questions = [name for name in ("question", "question_id") if name in table][:1]
    parts = {
        part: _part(table, part, ends, items)
        for part in PARTS
        if f"{part}_a" in table and f"{part}_b" in table
    }
    votes = Votes(
        len(items),
        a,
        b,
        shares,
        _chances(table, shares) if "chance_a" in table else shares,
        judge.codes if judge.names.to_pylist() != [""] else None,
        table.encoded(questions[0], optional=True)[0] if questions else None,
        {part: own.codes for part, own in parts.items()},
    )
    return VoteTable(votes, items, judge.names, {part: own.names for part, own in parts.items()}, table)


def components_of(count: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Groups of items that the pairs connect, numbered from the largest; -1 for an item in no pair."""
    graph = sparse.coo_array((np.ones(len(a), bool), (a, b)), (count, count))
    _, labels = connected_components(graph, directed=False)
    sizes = np.bincount(labels)
    numbers = np.argsort(np.argsort(-sizes, kind="stable"))
    return np.where(sizes[labels] > 1, numbers[labels], -1)


def _named(table: Table, columns: Sequence[str], optional: bool = False) -> Named:
    """The columns one after the other."""
    encoded = [table.encoded(column, optional=optional) for column in columns]
    names = pa.concat_arrays([own for _, own in encoded]).unique().sort()
    return Named(
        np.concatenate(
            [pc.index_in(own, names).to_numpy().astype(np.int64)[codes] for codes, own in encoded]
        ),
        names,
    )


def _part(table: Table, part: str, ends: np.ndarray, items: pa.Array) -> Named:
    given, names = _named(table, [f"{part}_a", f"{part}_b"], optional=True)
    codes = np.empty(len(items), np.int64)
    codes[ends] = given
    if (differs := codes[ends] != given).any():
        end = int(differs.argmax())
        one, other = (names[code].as_py() for code in (given[end], codes[ends[end]]))
        problem = f"{items[ends[end]].as_py()!r} has the {part} {one!r} here and {other!r} in another row."
        table.fail(end % len(table), f"{part}_{'ab'[end // len(table)]}", problem)
    return Named(codes, names)


def _shares(table: Table) -> np.ndarray:
    table.require(["winner"])
    winners, labels = table.codes("winner", optional=True)
    known = SHARE_OF_A | _ARENA_SHARE_OF_A
    for code, label in enumerate(labels):
        if label.lower() not in known:
            table.fail(int(np.argmax(winners == code)), "winner", f"{label!r} is not 'a', 'b' or 'tie'.")
    return np.array([known[label.lower()] for label in labels])[winners]


def _flagged_shares(table: Table) -> np.ndarray:
    if not all(column in table for column in _ARENA_FLAGS):
        raise InputError(f"{table.source} needs a column 'winner', or all of {', '.join(_ARENA_FLAGS)}.")
    flags = np.nan_to_num(np.stack([table.numbers(column) for column in _ARENA_FLAGS], 1))
    if (is_unclear := ~np.isin(flags, (0, 1)).all(1) | (flags.sum(1) > 1)).any():
        table.fail(int(is_unclear.argmax()), "winner_tie", "one winner column must be 1, and the others 0.")
    return np.where(flags.any(1), flags @ [*_ARENA_FLAGS.values()], np.nan)


def _chances(table: Table, shares: np.ndarray) -> np.ndarray:
    chances = table.numbers("chance_a")
    if (is_outside := np.abs(chances - 0.5) > 0.5 + 1e-6).any():
        row = int(is_outside.argmax())
        table.fail(row, "chance_a", f"{chances[row]:g} is not a probability from 0 to 1.")
    return np.where(np.isnan(chances), shares, chances.clip(0, 1))
