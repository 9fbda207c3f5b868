"""A table of votes as arrays."""

from dataclasses import dataclass

import numpy as np

from jurybox.tables import Table

COLUMNS = ("a", "b", "winner")
_SHARE_OF_A = {"a": 1.0, "b": 0.0, "tie": 0.5, "": np.nan}


@dataclass(frozen=True)
class Votes:
    items: list[str]
    a: np.ndarray
    b: np.ndarray
    share_of_a: np.ndarray  # 1, 0, 0.5 for a tie, and NaN where the judge gave no verdict.
    judge: np.ndarray
    question: np.ndarray


def read_votes(table: Table) -> Votes:
    (a, a_items), (b, b_items) = table.codes("a"), table.codes("b")
    items = sorted({*a_items, *b_items})
    position = {item: place for place, item in enumerate(items)}
    a, b = (
        np.array([position[item] for item in a_items])[a],
        np.array([position[item] for item in b_items])[b],
    )
    if (a == b).any():
        row = int(np.argmax(a == b))
        table.fail(row, "b", f"{items[a[row]]!r} is compared with itself.")
    winners, labels = table.codes("winner", optional=True)
    for code, label in enumerate(labels):
        if label.lower() not in _SHARE_OF_A:
            table.fail(int(np.argmax(winners == code)), "winner", f"{label!r} is not 'a', 'b' or 'tie'.")
    shares = np.array([_SHARE_OF_A[label.lower()] for label in labels])[winners]
    judge, question = (table.codes(column, optional=True)[0] for column in ("judge", "question"))
    return Votes(items, a, b, shares, judge, question)
