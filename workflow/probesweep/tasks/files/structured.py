"""Readers of the formats whose cells have types: JSON, JSON Lines, Parquet and workbooks."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

from probesweep.tasks.files.columns import column_key, header_score
from probesweep.tasks.files.table import HEADER_SEARCH_ROWS, Grid, GridRow, InputFile, TypedValue, quoted, quoted_list

_JSON_VALUE_START = re.compile(r"[^\s\ufeff]")
_JSON_ADVICE = 'Write one object per text, such as {"text": "...", "label": 1}.'


def read_json(file: InputFile, text: str) -> Grid:
    values = list(_top_level_values(file, text))
    unit = "line"
    if len(values) == 1:
        _, document = values[0]
        values = list(enumerate(_document_records(file, document), start=1))
        unit = "record"
    records = [(number, record) for number, record in values if record is not None]
    if all(isinstance(record, list) for _, record in records):
        return Grid(file, (GridRow(number, list(map(_json_cell, record))) for number, record in records), unit)

    # Records may spell one key in several ways, such as "Label" and "label". The first spelling names the column.
    column_of: dict[str, str] = {}
    names: dict[str, str] = {}
    for number, record in records:
        if not isinstance(record, dict):
            raise file.error(f"this is not an object. {_JSON_ADVICE}", file.location(number, unit))
        for key in record:
            if key not in column_of:
                column_of[key] = column_key(key)
                names.setdefault(column_of[key], key)

    def rows() -> Iterator[GridRow]:
        for number, record in records:
            by_column = _json_object([(column_of[key], value) for key, value in record.items()])
            yield GridRow(number, [_json_cell(by_column.get(column)) for column in names])

    return Grid(file, rows(), unit, list(names.values()))


def _top_level_values(file: InputFile, text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level JSON value, with the line that it starts on. Numbers keep their spelling."""
    decoder = json.JSONDecoder(
        object_pairs_hook=_json_object, parse_float=TypedValue, parse_int=TypedValue, parse_constant=lambda _: None
    )
    line = 1
    start = end = count = 0
    while found := _JSON_VALUE_START.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        count += 1
        file.check_limits(rows=count)
        try:
            value, end = decoder.raw_decode(text, start)
        except (json.JSONDecodeError, RecursionError) as error:
            message = f"this is not valid JSON ({getattr(error, 'msg', error)}). {_JSON_ADVICE}"
            raise file.error(message, file.location(getattr(error, "lineno", line))) from None
        yield line, value


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A repeated key gets a tuple of its values, which `TaskTable.values` refuses. `dict` would keep the last."""
    result: dict[str, Any] = {}
    for key, value in pairs:
        result[key] = (result[key], value) if key in result else value
    return result


def _document_records(file: InputFile, document: Any) -> list[Any]:
    """The records of a single JSON document, in any layout that pandas writes or wrapped in an object."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    # pandas' orient="split".
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [document["columns"], *document["data"]]
    # Records under one key, as in {"version": 1, "data": [{...}, ...]}.
    keys = [key for key, value in document.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(keys) > 1:
        raise file.error(f"it holds several lists of rows: {quoted_list(keys)}. Save each as a file of its own.")
    if keys and not header_score(file.spec, document):
        return list(document[keys[0]])

    outer = {key: dict(enumerate(value)) if isinstance(value, list) else value for key, value in document.items()}
    if not outer or not all(isinstance(value, dict) for value in outer.values()):
        return [document]
    # Of two nested levels, the columns are the one that has the task's column names, or else the shorter one.
    inner = next(iter(outer.values()))
    if (header_score(file.spec, inner), -len(inner)) > (header_score(file.spec, outer), -len(outer)):
        return list(outer.values())
    indices = dict.fromkeys(index for column in outer.values() for index in column)
    file.check_limits(cells=len(indices) * len(outer))
    return [{key: column.get(index) for key, column in outer.items()} for index in indices]


def _json_cell(value: Any) -> Any:
    if isinstance(value, bool):
        return TypedValue(str(value).lower())
    return "" if value is None else value


def read_parquet(file: InputFile, data: bytes) -> Grid:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        parquet = pq.ParquetFile(io.BytesIO(data))
        metadata = parquet.metadata
        size = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
        file.check_limits(rows=metadata.num_rows, cells=metadata.num_rows * metadata.num_columns, bytes=size)
        table = parquet.read(use_threads=False)
        file.check_limits(bytes=table.nbytes)
        hub_metadata = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
        features = hub_metadata.get("info", {}).get("features") or {}
        columns = [_parquet_cells(table.column(n), features.get(name)) for n, name in enumerate(table.column_names)]
    except (pa.ArrowException, OSError, ValueError) as error:
        raise file.error(f"this Parquet file cannot be read ({error}). Write or copy it again.") from None
    rows = (GridRow(number, list(row)) for number, row in enumerate(zip(*columns, strict=True), start=1))
    return Grid(file, rows, "row", table.column_names)


def _parquet_cells(column: Any, hub_feature: Any) -> list[Any]:
    import pyarrow as pa

    try:
        values = column.cast(pa.large_string()).to_pylist()
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return _nested_parquet_cells(column, hub_feature)
    if "string" in str(column.type) or "binary" in str(column.type):
        return [value or "" for value in values]
    return ["" if value in (None, "nan") else TypedValue(value) for value in values]


def _nested_parquet_cells(column: Any, hub_feature: Any) -> list[Any]:
    if "float" in str(column.type) or "double" in str(column.type):
        return [()] * len(column)  # A task cannot use vectors, and they are slow to convert.
    cells = ["" if cell is None else cell for cell in column.to_pylist()]
    # Data sets on the Hub store tags as numbers, and the tags' names in the file's metadata.
    tags = hub_feature.get("feature") if isinstance(hub_feature, dict) else None
    names: dict[Any, Any] = dict(enumerate(tags.get("names", ()))) if isinstance(tags, dict) else {}
    if not names:
        return cells
    return [[names.get(tag, tag) for tag in cell] for cell in cells]


def read_workbook(file: InputFile, data: bytes) -> Grid:
    """One sheet of an Excel or OpenDocument workbook: the one named in `sheet`, or the only one that fits."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if file.spec.sheet is not None:
            return _read_sheet(file, book, _find_sheet(file, book.sheet_names, file.spec.sheet))
        sheets = {title: _read_sheet(file, book, title) for title in book.sheet_names}
    except (CalamineError, OSError) as error:
        raise file.error(f"this workbook cannot be read ({error}). Save it again, without a password.") from None
    with_data = [title for title, grid in sheets.items() if grid.rows]
    if not with_data:
        return Grid(file, [], "row")
    if len(with_data) == 1:
        return sheets[with_data[0]]
    with_columns = []
    for title in with_data:
        if any(header_score(file.spec, row.cells) for row in sheets[title].rows[:HEADER_SEARCH_ROWS]):
            with_columns.append(title)
    if len(with_columns) != 1:
        raise file.error(f"several sheets hold data: {quoted_list(with_data)}. Set `sheet` to one of them.")
    title = with_columns[0]
    file.warn(f"only {quoted(title)} of {quoted_list(with_data)} has the task's columns. Set `sheet` to confirm it.")
    return sheets[title]


def _find_sheet(file: InputFile, titles: list[str], wanted: str) -> str:
    if wanted in titles:
        return wanted
    similar = [title for title in titles if column_key(title) == column_key(wanted)]
    if len(similar) != 1:
        raise file.error(f"there is no sheet {quoted(wanted)}. Set `sheet` to one of {quoted_list(titles)}.")
    return similar[0]


def _read_sheet(file: InputFile, book: Any, title: str) -> Grid:
    sheet = book.get_sheet_by_name(title)
    file.check_limits(cells=sheet.height * sheet.width)
    values = sheet.to_python(skip_empty_area=False)
    rows = (GridRow(number, list(map(_sheet_cell, row))) for number, row in enumerate(values, start=1))
    return Grid(file, rows, f"sheet {quoted(title)}, row")


def _sheet_cell(value: object) -> str:
    if isinstance(value, str):
        return value
    return TypedValue(str(value).upper() if isinstance(value, bool) else str(value).removesuffix(".0"))
