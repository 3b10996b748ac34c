"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

from probesweep.tasks.files import limits
from probesweep.tasks.files.columns import header_likeness, name_key
from probesweep.tasks.files.source import Source, listed
from probesweep.tasks.files.table import Grid, Row, Typed

_VALUE = re.compile(r"[^\s\ufeff]")
_EXPECTED = 'Write one object per text, such as {"text": "...", "label": 1}.'


def read_json(source: Source, text: str) -> Grid:
    values, unit = list(_values(source, text)), "line"
    if len(values) == 1:
        values, unit = list(enumerate(_records(source, values[0][1]), start=1)), "record"
    records = [(number, record) for number, record in values if record is not None]
    if all(isinstance(record, list) for _, record in records):
        return Grid(source, (Row(number, [_cell(value) for value in record]) for number, record in records), unit)
    for number, record in records:
        if not isinstance(record, dict):
            raise source.error(f"this is not an object. {_EXPECTED}", source.place(number, unit))
    # Records may spell one key in several ways.
    keys = {key: name_key(key) for key in dict.fromkeys(key for _, record in records for key in record)}
    names = {folded: key for key, folded in reversed(keys.items())}
    columns = list(dict.fromkeys(keys.values()))
    objects = ((number, _object([(keys[key], value) for key, value in record.items()])) for number, record in records)
    rows = (Row(number, [_cell(record.get(column)) for column in columns]) for number, record in objects)
    return Grid(source, rows, unit, [names[column] for column in columns])


def _values(source: Source, text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its first line. Numbers keep their spelling."""
    decoder = json.JSONDecoder(
        object_pairs_hook=_object, parse_float=Typed, parse_int=Typed, parse_constant=lambda _: None
    )
    line, start, end, count = 1, 0, 0, 0
    while found := _VALUE.search(text, end):
        line, start, count = line + text.count("\n", start, found.start()), found.start(), count + 1
        limits.check(source, rows=count)
        try:
            value, end = decoder.raw_decode(text, start)
        except (json.JSONDecodeError, RecursionError) as error:
            place = source.place(getattr(error, "lineno", line))
            raise source.error(f"this is not valid JSON ({getattr(error, 'msg', error)}). {_EXPECTED}", place) from None
        yield line, value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A repeated key gets both values, which no column of a task takes. Python would keep the last."""
    result: dict[str, Any] = {}
    for key, value in pairs:
        result[key] = (result[key], value) if key in result else value
    return result


def _records(source: Source, document: Any) -> list[Any]:
    """The rows of a whole document, in any layout that pandas writes or wrapped in an object."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [document["columns"], *document["data"]]
    lists = [key for key, value in document.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(lists) > 1:
        raise source.error(f"it holds several lists of rows: {listed(lists)}. Save each as a file of its own.")
    if lists and not header_likeness(source.spec, document):
        return list(document[lists[0]])
    columns = {key: dict(enumerate(value)) if isinstance(value, list) else value for key, value in document.items()}
    if not columns or not all(isinstance(value, dict) for value in columns.values()):
        return [document]
    first = next(iter(columns.values()))
    if (header_likeness(source.spec, first), -len(first)) > (header_likeness(source.spec, columns), -len(columns)):
        return list(columns.values())
    indices = dict.fromkeys(index for column in columns.values() for index in column)
    limits.check(source, cells=len(indices) * len(columns))
    return [{key: column.get(index) for key, column in columns.items()} for index in indices]


def _cell(value: Any) -> Any:
    return Typed(str(value).lower()) if isinstance(value, bool) else "" if value is None else value
