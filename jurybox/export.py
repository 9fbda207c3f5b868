"""Results as CSV that a spreadsheet opens safely."""

import codecs
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from jurybox.storage import Place
from jurybox.table_files import as_text

_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"  # noqa: RUF001
# A spreadsheet that splits on semicolons does not see the quotes, and starts cells within the text.
_INNER_FORMULA = r'([;\t]"?)([=@+\-])|([\r\n]"?)([=@]|[+\-]\S)'  # A list's dash stays.


def result_tables(place: Place) -> Iterator[tuple[str, Place]]:
    """A Parquet file, or those below a folder that are not its working files. Each with its CSV's name."""
    if place.info().is_file:
        yield f"{Path(place.name).stem}.csv", place
        return
    for info in place.listing(recursive=True):
        name = info.path.removeprefix(f"{place.path}/")
        if info.extension == "parquet" and "/." not in f"/{name}":
            yield f"{name.removesuffix('.parquet')}.csv", place / name


def write_csv(source: Place, path: Path) -> None:
    with source.files.open_input_file(source.path) as stored, path.open("wb") as file:
        table = pq.ParquetFile(stored)
        file.write(codecs.BOM_UTF8)  # Or Excel guesses another encoding.
        with pyarrow.csv.CSVWriter(file, _inert(table.schema_arrow.empty_table()).schema) as writer:
            for batch in table.iter_batches():
                writer.write_table(_inert(pa.table(batch)))


def _inert(table: pa.Table) -> pa.Table:
    names = _inert_column(pa.array(table.column_names, pa.string())).to_pylist()
    return pa.table(list(map(_inert_column, table.columns)), names=names)


def _inert_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return column
    if pa.types.is_nested(kind):
        column = pa.array(map(as_text, column.to_pylist()), pa.string())
    texts = pc.replace_substring_regex(column.cast(pa.string()), _INNER_FORMULA, r"\1\3'\2\4")
    marked = pc.binary_join_element_wise("'", texts, "")
    return pc.if_else(pc.match_substring_regex(texts, _FORMULA), marked, texts)
