"""Parquet. Only ParquetFile and casts are used, because pyarrow's other routes import pandas."""

from typing import Any

from probesweep.tasks.files import limits
from probesweep.tasks.files.source import Source
from probesweep.tasks.files.table import NESTED, Row, Table, Typed, is_blank


def read_parquet(source: Source) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with source.path.open("rb") as stream:
            metadata = pq.ParquetFile(stream).metadata
            _check_size(source, metadata)
            file = pq.ParquetFile(stream, read_dictionary=_dictionary_columns(metadata))
            names = file.schema_arrow.names
            columns = [_cells(column) for column in file.read(use_threads=False).columns]
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise source.error(f"this Parquet file cannot be read ({error}). Write or copy it again.") from None
    rows = (Row(number, list(cells)) for number, cells in enumerate(zip(*columns, strict=True), start=1))
    return Table(source, names, [row for row in rows if not is_blank(row.cells)], "row")


def _check_size(source: Source, metadata: Any) -> None:
    limits.check_rows(source, metadata.num_rows)
    limits.check_cells(source, metadata.num_rows * metadata.num_columns)
    size = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
    limits.check_bytes(source, size, "its unpacked size")


def _dictionary_columns(metadata: Any) -> list[int]:
    """Read as dictionaries, repeated texts are not unpacked once per row. Delta encodings do not allow it."""
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    return [
        column
        for column in range(metadata.num_columns)
        if not any("DELTA" in encoding for group in groups for encoding in group.column(column).encodings)
    ]


def _cells(column: Any) -> list[str]:
    import pyarrow as pa

    cells: list[str] = []
    for chunk in column.chunks:
        if pa.types.is_dictionary(chunk.type):
            values = _spellings(chunk.dictionary)
            cells += ["" if index is None else values[index] for index in chunk.indices.to_pylist()]
        else:
            cells += _spellings(chunk)
    return cells


def _spellings(array: Any) -> list[str]:
    import pyarrow as pa

    try:
        values = array.cast(pa.large_string()).to_pylist()
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return [NESTED if valid else "" for valid in array.is_valid().to_pylist()]
    if "string" in str(array.type) or "binary" in str(array.type):
        return [value or "" for value in values]
    return ["" if value in (None, "nan") else Typed(value) for value in values]
