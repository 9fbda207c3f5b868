"""Users' tables: columns found by name, ids kept as text, and errors that name the cell."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jurybox.errors import InputError, suggest
from jurybox.table_files import as_text, column_key, read_file, repeated

_NO_NUMBER = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Table:
    source: str
    data: pa.Table
    rows: np.ndarray  # Each row's position before blank or filtered rows were dropped.
    place: Callable[[int], str]

    @classmethod
    def read(cls, path: Path, columns: Sequence[str]) -> Self:
        data, place = read_file(path, columns)
        return cls._checked(str(path), data, place, columns)

    @classmethod
    def of(cls, data: Any, columns: Sequence[str]) -> Self:
        """From a path, an Arrow table, a data frame, a record array, a dict of columns or a list of rows."""
        if isinstance(data, str | Path):
            return cls.read(Path(data), columns)
        if isinstance(data, np.ndarray) and data.dtype.names:
            data = {name: data[name] for name in data.dtype.names}
        try:
            arrow = pa.Table.from_pylist(data) if isinstance(data, list) else pa.table(data)
        except (TypeError, ValueError, AttributeError, pa.ArrowException) as error:
            raise InputError(f"Cannot use this {type(data).__name__} as a table: {error}") from error
        return cls._checked("The table", arrow, lambda row: f"row {row + 1}", columns)

    @classmethod
    def _checked(
        cls, source: str, data: pa.Table, place: Callable[[int], str], columns: Sequence[str]
    ) -> Self:
        data = data.select([position for position, name in enumerate(data.column_names) if name.strip()])
        if twice := repeated([column_key(name) for name in data.column_names]):
            raise InputError(f"{source} has two columns named {twice[0]!r}.")
        table = cls(source, data, np.arange(data.num_rows), place)
        table.require(columns)
        table = table.keep(reduce(np.logical_or, map(_is_filled, data.columns), np.zeros(len(table), bool)))
        if not len(table):
            raise InputError(f"{source} has no rows.")
        return table

    def __len__(self) -> int:
        return self.data.num_rows

    def __contains__(self, column: str) -> bool:
        return column_key(column) in map(column_key, self.data.column_names)

    def require(self, columns: Sequence[str]) -> None:
        for column in columns:
            if column not in self:
                hint = suggest(column, self.data.column_names)
                raise InputError(f"{self.source} has no column {column!r}. {hint}")

    def keep(self, mask: np.ndarray) -> Self:
        return self if mask.all() else replace(self, data=self.data.filter(mask), rows=self.rows[mask])

    def fail(self, row: int, column: str, problem: str) -> NoReturn:
        raise InputError(f"{self.source}, {self.place(int(self.rows[row]))}, column {column!r}: {problem}")

    def codes(self, column: str, *, optional: bool = False) -> tuple[np.ndarray, list[str]]:
        """The column as positions in a list of its distinct texts, in order of first appearance.

        An optional column may be absent or have empty cells, which read as "".
        """
        if optional and column not in self:
            return np.zeros(len(self), np.int64), [""]
        encoded = pc.dictionary_encode(self._column(column), null_encoding="encode")
        positions: dict[str, int] = {}
        texts = ((as_text(value) or "").strip() for value in encoded.dictionary.to_pylist())
        merged = np.array([positions.setdefault(text, len(positions)) for text in texts], np.int64)
        codes = merged[encoded.indices.to_numpy()]
        if "" in positions and not optional:
            self.fail(int(np.argmax(codes == positions[""])), column, "the cell is empty.")
        return codes, list(positions)

    def texts(self, column: str, *, optional: bool = False) -> list[str]:
        codes, texts = self.codes(column, optional=optional)
        return [texts[code] for code in codes.tolist()]

    def references(self, column: str, known: Collection[str]) -> list[str]:
        texts = self.texts(column)
        for row, text in enumerate(texts):
            if text not in known:
                self.fail(row, column, f"unknown {column} {text!r}. {suggest(text, known)}")
        return texts

    def require_unique(self, keys: Sequence[object], column: str) -> None:
        first: dict[object, int] = {}
        for row, key in enumerate(keys):
            if first.setdefault(key, row) != row:
                self.fail(row, column, f"{key!r} is already in {self.place(int(self.rows[first[key]]))}.")

    def ids(self) -> list[str]:
        ids = self.texts("id")
        self.require_unique(ids, "id")
        return ids

    def numbers(self, column: str) -> np.ndarray:
        """The column as floats, with NaN where a cell is empty."""
        values = self._column(column)
        if pa.types.is_floating(values.type) or pa.types.is_integer(values.type):
            numbers = values.to_numpy(zero_copy_only=False).astype(float)
        else:
            numbers = self._parse_numbers(column)
        if np.isinf(numbers).any():
            self.fail(int(np.isinf(numbers).argmax()), column, "the number is infinite.")
        return numbers

    def _parse_numbers(self, column: str) -> np.ndarray:
        codes, texts = self.codes(column, optional=True)
        decimal_commas = any("," in text and not _THOUSANDS_OR_DECIMALS.fullmatch(text) for text in texts)
        numbers = np.full(len(texts), np.nan)
        for code, text in enumerate(texts):
            if text.casefold() in _NO_NUMBER:
                continue
            plain = text.replace("\N{MINUS SIGN}", "-")
            if not _NUMBER.fullmatch(plain):
                self.fail(int(np.argmax(codes == code)), column, f"{text[:60]!r} is not a number.")
            if "," in text and not decimal_commas:
                problem = f"the comma in {text!r} could mark thousands or decimals. Write it without one."
                self.fail(int(np.argmax(codes == code)), column, problem)
            numbers[code] = float(plain.replace(",", "."))
        return numbers[codes]

    def _column(self, column: str) -> pa.Array:
        self.require([column])
        position = [*map(column_key, self.data.column_names)].index(column_key(column))
        values = self.data.column(position).combine_chunks()
        if pa.types.is_nested(values.type) or pa.types.is_null(values.type):
            return pa.array(map(as_text, values.to_pylist()), pa.string())
        return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def _is_filled(column: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return pc.not_equal(pc.utf8_trim_whitespace(column), "").fill_null(False).to_numpy()
    return column.is_valid().to_numpy()
