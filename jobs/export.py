"""`jurybox export`: write results as CSV."""

import pyarrow as pa

from jurybox.errors import InputError
from jurybox.export import result_tables, write_csv
from jurybox.folder import RunFolder
from jurybox.storage import Place


def export(results: str, out: RunFolder) -> None:
    """It writes no summary, so that --out may be the run's own folder."""
    place = Place.of(results)
    try:
        tables = list(result_tables(place))
        for name, source in tables:
            with out.replacing(name) as draft:
                write_csv(source, draft)
            print(out.place / name)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {place}: {error}") from error
    if not tables:
        raise InputError(f"There is no Parquet file in {place}.")
