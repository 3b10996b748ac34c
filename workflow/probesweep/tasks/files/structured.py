"""Readers of the formats whose cells have types: JSON, JSON Lines and Parquet."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from probesweep.tasks.files.columns import column_key, header_score
from probesweep.tasks.files.table import HEADER_SEARCH_ROWS, LIMITS, Grid, GridRow, InputFile, TypedValue, quoted_list

_JSON_VALUE_START = re.compile(r"[^\s\ufeff]")
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_BEFORE_AN_ITEM = re.compile(r"\s*[\[,]\s*")
_JSON_ADVICE = 'Write one object per text, such as {"text": "...", "label": 1}.'


def read_json(file: InputFile, text: str) -> Grid:
    _check_size_before_parsing(file, text)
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


def _check_size_before_parsing(file: InputFile, text: str) -> None:
    """Parsed values take tens of times the room of their text, and a whole file can be a single one."""
    if text.count(",") > LIMITS["cells"]:
        file.check_limits(cells=_JSON_STRING.sub("", text).count(","))
    if text.count(",") > LIMITS["rows"] and "[" in text:
        file.check_limits(rows=_length_of_first_list(text))


def _length_of_first_list(text: str) -> int:
    """In most layouts it has an item for each row. Counting stops soon after the limit."""
    decoder = json.JSONDecoder()
    length = 0
    position = text.index("[")
    with suppress(json.JSONDecodeError, RecursionError):
        while length <= LIMITS["rows"] + HEADER_SEARCH_ROWS and (before := _BEFORE_AN_ITEM.match(text, position)):
            _, position = decoder.raw_decode(text, before.end())
            length += 1
    return length - HEADER_SEARCH_ROWS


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
        table = _read_within_limits(file, data, metadata)
        hub_metadata = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
        features = hub_metadata.get("info", {}).get("features") or {}
        columns = [_parquet_cells(table.column(n), features.get(name)) for n, name in enumerate(table.column_names)]
    except (pa.ArrowException, OSError, ValueError) as error:
        raise file.error(f"this Parquet file cannot be read ({error}). Write or copy it again.") from None
    rows = (GridRow(number, list(row)) for number, row in enumerate(zip(*columns, strict=True), start=1))
    return Grid(file, rows, "row", table.column_names)


def _read_within_limits(file: InputFile, data: bytes, metadata: Any) -> Any:
    """A small file can stand for a huge table, since Parquet stores a repeated value, or a shared prefix, once."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    # Lists of numbers, such as token ids or vectors, take little room and are limited by their bytes alone.
    n_values = sum(chunk.num_values for chunk in chunks if chunk.physical_type == "BYTE_ARRAY")
    file.check_limits(cells=n_values, bytes=4 * sum(chunk.num_values for chunk in chunks))
    # Repeated texts are read as indices, and measured before they are expanded. No other text is longer than its
    # chunk, which bounds the size of a batch.
    texts = [chunk for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]
    indexed = {chunk.path_in_schema for chunk in texts if chunk.has_dictionary_page}
    prefixed = [chunk.total_uncompressed_size for chunk in texts if "DELTA_BYTE_ARRAY" in chunk.encodings]
    batch_size = min(max(LIMITS["bytes"] // max(prefixed, default=1), 1), 2**16)
    size = 0
    for batch in pq.ParquetFile(pa.BufferReader(data), read_dictionary=list(indexed)).iter_batches(batch_size):
        size += sum(map(_expanded_bytes, batch.columns))
        file.check_limits(bytes=size)
    return pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)


def _expanded_bytes(array: Any) -> int:
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(array, pa.DictionaryArray) and ("string" in str(array.type) or "binary" in str(array.type)):
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    if isinstance(array, pa.StructArray):
        return sum(map(_expanded_bytes, array.flatten()))
    return _expanded_bytes(array.values) if pa.types.is_nested(array.type) else int(array.nbytes)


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
