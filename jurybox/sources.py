"""Where a user's table is, and what they call its parts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class TableFile:
    file: Path
    columns: Mapping[str, str] = field(default_factory=dict)  # From our name to the file's.
    sheet: str | None = None

    @classmethod
    def of(cls, given: Self | Path | str) -> Self:
        return cls(Path(given)) if isinstance(given, Path | str) else given

    def __str__(self) -> str:
        return f"{self.file}, sheet {self.sheet!r}" if self.sheet else str(self.file)


Source = TableFile | Path
