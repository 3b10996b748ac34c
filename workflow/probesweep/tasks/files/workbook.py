"""Excel workbooks."""

import re
import warnings
import zipfile
from contextlib import ExitStack, closing
from itertools import repeat
from typing import Any

from probesweep.errors import ProbesweepError
from probesweep.tasks.files import limits
from probesweep.tasks.files.columns import header_likeness, name_key
from probesweep.tasks.files.header import HEADER_SEARCH_ROWS, table_below_header
from probesweep.tasks.files.source import Source, listed, shown
from probesweep.tasks.files.table import Row, Table, Typed, Unusable, is_blank

_UNCALCULATED = Unusable(
    "is a formula with no saved result. Open and save the file in a spreadsheet program, "
    "or store the cell as text if it is a text that starts with =."
)
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")


def read_workbook(source: Source) -> Table:
    try:
        with ExitStack() as stack, warnings.catch_warnings():
            # openpyxl warns of styles and extensions, which do not affect values.
            warnings.simplefilter("ignore")
            has_formulas = _survey(source)
            sheet = _choose_sheet(source, _open(source, stack, data_only=True))
            formulas = _open(source, stack, data_only=False)[sheet.title] if has_formulas else None
            rows = _rows(source, sheet, formulas)
    except (ProbesweepError, ImportError):
        raise
    except Exception as error:  # A damaged workbook raises whatever the zip and XML parsers meet.
        raise source.error(
            f"this is not a readable xlsx workbook ({error}). Unpack it if it is an archive, "
            "or save it again as xlsx or CSV."
        ) from None
    return table_below_header(source, rows, f"sheet {shown(sheet.title)}, row")


def _survey(source: Source) -> bool:
    """Check the limits before the slow XML parse, and say whether any sheet has formulas."""
    has_formulas = False
    with zipfile.ZipFile(source.path) as archive:
        limits.check_bytes(source, sum(part.file_size for part in archive.infolist()), "its unpacked size")
        for name in archive.namelist():
            if "worksheets/" in name:
                xml = archive.read(name)
                filled_rows = xml.count(b"</v></c></row>") + xml.count(b"</is></c></row>")
                limits.check_rows(source, filled_rows - HEADER_SEARCH_ROWS)
                has_formulas |= b"</f>" in xml or b":f>" in xml
    return has_formulas


def _open(source: Source, stack: ExitStack, data_only: bool) -> Any:
    from openpyxl import load_workbook

    # Given a path, openpyxl would insist on the suffix.
    stream = stack.enter_context(source.path.open("rb"))
    book = load_workbook(stream, read_only=True, data_only=data_only, keep_links=False)
    for sheet in book.worksheets:
        # Some writers declare too small a range, and the rows beyond it would be lost.
        sheet.reset_dimensions()
    return stack.enter_context(closing(book))


def _choose_sheet(source: Source, book: Any) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if (wanted := source.spec.sheet) is not None:
        found = [wanted] if wanted in sheets else [t for t in sheets if name_key(t) == name_key(wanted)]
        if len(found) != 1:
            raise source.error(f"there is no sheet {shown(wanted)}. Set `sheet` to one of {listed([*sheets])}.")
        return sheets[found[0]]
    heads = {title: _rows(source, sheet, None, HEADER_SEARCH_ROWS) for title, sheet in sheets.items()}
    filled = [title for title in sheets if heads[title]]
    if len(filled) <= 1:
        return sheets[filled[0]] if filled else book.worksheets[0]
    fitting = [t for t in filled if any(header_likeness(source.spec, row.cells) for row in heads[t])]
    if len(fitting) != 1:
        raise source.error(f"several sheets hold data: {listed(filled)}. Set `sheet` to one of them.")
    source.warn(
        f"of the sheets {listed(filled)}, only {shown(fitting[0])} has the task's columns and is read. "
        "Set `sheet` to confirm that."
    )
    return sheets[fitting[0]]


def _rows(source: Source, sheet: Any, formulas: Any, most: int | None = None) -> list[Row]:
    rows: list[Row] = []
    cell_count = 0
    formula_rows = repeat(()) if formulas is None else formulas.iter_rows()
    for number, (values, written) in enumerate(zip(sheet.iter_rows(), formula_rows, strict=False), start=1):
        cells = [_cell(cell) for cell in values]
        for column, cell in enumerate(written):
            # A formula whose saved result is the empty text has the type "str".
            if cell.data_type == "f" and values[column].value is None and values[column].data_type != "str":
                cells[column] = _UNCALCULATED
        cell_count += len(cells) + 1
        limits.check_cells(source, cell_count)
        if not is_blank(cells):
            rows.append(Row(number, cells))
            limits.check_rows(source, len(rows) - HEADER_SEARCH_ROWS)
            if len(rows) == most:
                break
    return rows


def _cell(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "e":
        return Unusable(f"holds the error {value}. Correct it, or store it as text.")
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), value)
    return Typed(str(value).upper() if isinstance(value, bool) else value)
