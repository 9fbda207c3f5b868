"""Where a user's table is, and what they call its parts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from jurybox.errors import InputError, suggest


@dataclass(frozen=True)
class TableFile:
    file: Path
    columns: Mapping[str, str] = field(default_factory=dict)  # From our name to the file's.
    sheet: str | None = None

    @classmethod
    def of(cls, given: Self | Path | str) -> Self:
        return cls(Path(given)) if isinstance(given, Path | str) else given

    @classmethod
    def parse(cls, text: str) -> Self:
        """On the command line, `book.xlsx#Name` is a sheet."""
        if named := re.fullmatch(r"(?i)(.*?\.xls[xm])#(.+)", text):
            return cls(Path(named[1]), sheet=named[2])
        return cls(Path(text))

    def require_known(self, ours: Sequence[str]) -> None:
        """A mistyped name would leave an optional column unread."""
        for name in self.columns.keys() - {own.lower() for own in ours}:
            raise InputError(f"columns: unknown name {name!r}. {suggest(name, ours)}")

    def __str__(self) -> str:
        return f"{self.file}, sheet {self.sheet!r}" if self.sheet else str(self.file)


Source = TableFile | Path
