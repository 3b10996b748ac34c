"""The reader of Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from functools import reduce
from typing import Any

from probesweep.tasks.files.columns import column_key, header_score
from probesweep.tasks.files.table import HEADER_SEARCH_ROWS, Grid, GridRow, InputFile, TypedValue, quoted, quoted_list

_SHARED_TEXT = re.compile(rb"<(?:\w+:)?si\b(?:/>|.*?</(?:\w+:)?si>)", re.DOTALL)
_SHARED_TEXT_USE = re.compile(rb"""\bt=["']s["'][^>]*>\s*<(?:\w+:)?v>(\d+)<""")
# A cell that has a value. Formatting alone often reaches to the sheet's last row, and takes no memory.
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\b[^>]*?\sr=["']([A-Z]+)(\d+)["'][^>]*(?<!/)>(?!</)""")
_ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)(\s[^>]*|/?)>")
_ODS_REPEATS = re.compile(rb"""-repeated=["'](\d+)""")


def _check_size_before_reading(file: InputFile, data: bytes) -> None:
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return
    archive = zipfile.ZipFile(io.BytesIO(data))
    if "content.xml" in archive.namelist():
        _check_size_of_ods(file, archive.read("content.xml"))
    else:
        _check_size_of_xlsx(file, archive)


def _check_size_of_ods(file: InputFile, content: bytes) -> None:
    """An ods file stores a run of equal rows or cells once, with their number."""
    row = row_repeats = column = width = size = 0
    for tag in _ODS_TAG.finditer(content):
        repeats = int(found[1]) if (found := _ODS_REPEATS.search(tag[2])) else 1
        if tag[1] == b"table":
            row = width = 0
        elif tag[1] == b"table-row":
            row, row_repeats, column = row + repeats, repeats, 0
        else:
            column += repeats
            if b"value-type" in tag[2]:
                width = max(width, column)
                length = 0 if tag[2].endswith(b"/") else content.find(b"</table:", tag.end()) - tag.end()
                size += row_repeats * repeats * length
                file.check_limits(cells=row * width, bytes=size)


def _check_size_of_xlsx(file: InputFile, archive: zipfile.ZipFile) -> None:
    """An xlsx file stores a repeated text once, and leaves out empty cells. Reading a sheet fills in both."""
    shared = archive.read("xl/sharedStrings.xml") if "xl/sharedStrings.xml" in archive.namelist() else b""
    lengths = {index: len(text[0]) for index, text in enumerate(_SHARED_TEXT.finditer(shared))}
    for name in archive.namelist():
        if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
            continue
        sheet = archive.read(name)
        file.check_limits(bytes=sum(lengths.get(int(use[1]), 0) for use in _SHARED_TEXT_USE.finditer(sheet)))
        last_row = 0
        columns = set()
        for cell in _FILLED_CELL.finditer(sheet):
            columns.add(cell[1])
            last_row = max(last_row, int(cell[2]))
        # Columns are numbered A to Z, AA to ZZ, and so on.
        numbers = [reduce(lambda number, letter: 26 * number + letter - 64, column, 0) for column in columns]
        file.check_limits(cells=last_row * max(numbers, default=0))


def read_workbook(file: InputFile, data: bytes) -> Grid:
    """One sheet of an Excel or OpenDocument workbook: the one named in `sheet`, or the only one that fits."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _check_size_before_reading(file, data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if file.spec.sheet is not None:
            return _read_sheet(file, book, _find_sheet(file, book.sheet_names, file.spec.sheet))
        sheets = {title: _read_sheet(file, book, title) for title in book.sheet_names}
    except (CalamineError, OSError, zipfile.BadZipFile) as error:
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
