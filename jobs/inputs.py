"""The table that a command is pointed at."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from jurybox.errors import InputError, suggest
from jurybox.sources import Source, TableFile
from jurybox.tables import Table


def read_rows(
    source: Source,
    name_in_folder: str,
    columns: Sequence[str],
    where: Sequence[str],
    headers: Sequence[str] = (),
) -> Table:
    """Keeps the rows that meet every COLUMN=VALUE; several values of one column are alternatives."""
    file = TableFile.of(source)
    inner = replace(file, file=file.file / name_in_folder) if file.file.is_dir() else file
    table = Table.read(inner, columns, headers)
    wanted: dict[str, list[str]] = {}
    for condition in where:
        column, equals, value = map(str.strip, condition.partition("="))
        if not equals:
            raise InputError(f"--where takes COLUMN=VALUE, not {condition!r}.")
        wanted.setdefault(column, []).append(value)
    for column, values in wanted.items():
        table.require([column])
        codes, texts = table.codes(column, optional=True)
        for value in values:
            if value not in texts:
                raise InputError(f"No row of {table.source} has {column} {value!r}. {suggest(value, texts)}")
        table = table.keep(np.isin(codes, [texts.index(value) for value in values]))
    return table


def beside(source: Source, name: str) -> Path | None:
    """A file that `fill` wrote with these scores."""
    table = TableFile.of(source).file
    folder = table if table.is_dir() else table.parent
    is_filled = (table.is_dir() or table.name == "scores.parquet") and (folder / "texts.parquet").exists()
    return folder / name if is_filled and (folder / name).exists() else None
