"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from probesweep.study.tasks import FileTask
from probesweep.tasks.files import limits
from probesweep.tasks.files.columns import header_likeness, name_key
from probesweep.tasks.files.header import table_below_header
from probesweep.tasks.files.source import Source, listed
from probesweep.tasks.files.table import NESTED, Row, Table, Typed, Unusable, is_blank

_REPEATED = Unusable("is given more than once. Keep one of the keys.")
_GAP = re.compile(r"[\s\ufeff]*")
_EXPECTED = 'Write one object per text, such as {"text": "...", "label": 1}.'


def read_json(source: Source, text: str) -> Table:
    values = list(_values(source, text))
    if len(values) != 1:
        return _table(source, values, "line")
    return _table(source, list(enumerate(_records(source, values[0][1]), start=1)), "record")


def _values(source: Source, text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its first line, so that the file's suffix need not be right."""
    decoder = _decoder(source)
    line, counted_to, position, count = 1, 0, 0, 0
    while (gap := _GAP.match(text, position)) and gap.end() < len(text):
        line += text.count("\n", counted_to, gap.end())
        counted_to = gap.end()
        try:
            value, position = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            raise source.error(
                f"this is not valid JSON ({error.msg.removesuffix(' at')}, column {error.colno}). "
                f"Correct it here or at the end of the line before. {_EXPECTED}",
                f"line {error.lineno}",
            ) from None
        except RecursionError:
            raise source.error(f"this is nested too deeply. {_EXPECTED}", f"line {line}") from None
        count += 1
        limits.check_rows(source, count)
        yield line, value


def _decoder(source: Source) -> json.JSONDecoder:
    """Numbers keep their spelling. Records are counted as they come, so a huge list is refused early."""
    records = 0

    @cache
    def is_record(keys: tuple[str, ...]) -> bool:
        return header_likeness(source.spec, keys) > 1

    def counted_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal records
        result = _object(pairs)
        records += is_record(tuple(result))
        limits.check_rows(source, records)
        return result

    return json.JSONDecoder(
        object_pairs_hook=counted_object, parse_float=Typed, parse_int=Typed, parse_constant=lambda _: None
    )


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Python would keep the last of a repeated key without a word."""
    result: dict[str, Any] = {}
    for key, value in pairs:
        result[key] = _REPEATED if key in result else value
    return result


def _records(source: Source, document: Any) -> list[Any]:
    """The rows of a whole document, in any layout that pandas writes or wrapped in an object."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        raise source.error(f"it holds a single value. {_EXPECTED}")
    if repeated := [key for key, value in document.items() if value is _REPEATED]:
        raise source.error(f"it repeats the keys {listed(repeated)}. Keep one of each.")
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [document["columns"], *document["data"]]
    lists = [key for key, value in document.items() if _holds_rows(value)]
    if len(lists) == 1 and not header_likeness(source.spec, document):
        return list(document[lists[0]])
    if len(lists) > 1:
        raise source.error(
            f"it holds several lists of rows: {listed(lists)}. Join them into one list, "
            "with a column for `split` if they are splits."
        )
    if all(isinstance(value, list) for value in document.values()):
        if len({len(value) for value in document.values()}) > 1:
            raise source.error(f"the lists {listed(list(document))} differ in length. {_EXPECTED}")
        return [dict(zip(document, row, strict=True)) for row in zip(*document.values(), strict=True)]
    if all(isinstance(value, dict) for value in document.values()):
        return _keyed_records(source.spec, document)
    return [document]


def _holds_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _keyed_records(spec: FileTask, document: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """An object of objects is keyed by row and then column, or the other way round."""
    first = next(iter(document.values()))
    if (header_likeness(spec, first), -len(first)) > (header_likeness(spec, document), -len(document)):
        return list(document.values())
    rows: dict[str, dict[str, Any]] = {}
    for column, values in document.items():
        for index, value in values.items():
            rows.setdefault(index, {})[column] = value
    return list(rows.values())


def _table(source: Source, records: list[tuple[int, Any]], unit: str) -> Table:
    records = [(number, record) for number, record in records if record is not None]
    if all(isinstance(record, list) for _, record in records):
        rows = (Row(number, [_cell(value) for value in record]) for number, record in records)
        return table_below_header(source, _filled(rows), unit)
    limits.check_rows(source, len(records))
    for number, record in records:
        if not isinstance(record, dict):
            raise source.error(f"this is not an object. {_EXPECTED}", f"{unit} {number}")
    # Records may spell one key in several ways.
    keys = {key: name_key(key) for key in dict.fromkeys(key for _, record in records for key in record)}
    columns: dict[str, str] = {}
    for key, folded in keys.items():
        columns.setdefault(folded, key)
    limits.check_cells(source, len(columns) * len(records))

    def cells(record: dict[str, Any]) -> list[str]:
        values = _object([(keys[key], value) for key, value in record.items()])
        return [_cell(values.get(folded)) for folded in columns]

    rows = (Row(number, cells(record)) for number, record in records)
    return Table(source, list(columns.values()), _filled(rows), unit)


def _filled(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if not is_blank(row.cells)]


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return Typed(str(value).lower())
    if isinstance(value, str):
        return value
    return "" if value is None else NESTED
