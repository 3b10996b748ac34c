"""CSV, TSV and their kin."""

import csv
import re
from collections import Counter
from dataclasses import replace
from itertools import islice

from probesweep.tasks.files import limits
from probesweep.tasks.files.columns import header_likeness
from probesweep.tasks.files.header import HEADER_SEARCH_ROWS, table_below_header
from probesweep.tasks.files.quoting import split_rows
from probesweep.tasks.files.source import Source, counted, listed, shown
from probesweep.tasks.files.table import Table, is_blank

_DELIMITERS = "\t,;|"
_EXCEL_HINT = re.compile(r'"?sep=([^"])"?[,;\t ]*', re.IGNORECASE)


def read_delimited(source: Source, text: str) -> Table:
    limits.check_cells(source, text.count("\n"))
    lines = text.split("\n")
    delimiter = source.spec.delimiter
    if hint := _EXCEL_HINT.fullmatch(lines[0]):
        lines[0] = ""
        delimiter = delimiter or hint[1]
    delimiter = delimiter or _find_delimiter(source, lines)
    limits.check_cells(source, text.count(delimiter) + len(lines))
    table = _with_row_names(table_below_header(source, split_rows(source, lines, delimiter), "line"))
    _check_widths(table, delimiter)
    return table


def _find_delimiter(source: Source, lines: list[str]) -> str:
    """The one that yields the task's header, or failing that the most rows of one width."""
    filled = (line[:50_000] for line in lines if line.strip(f'{_DELIMITERS} "'))
    head = list(islice(filled, HEADER_SEARCH_ROWS))
    if not head:
        return ","
    merits = {}
    for delimiter in _DELIMITERS:
        rows = [next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in head]
        likeness = [header_likeness(source.spec, row) for row in rows]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        merits[delimiter] = (max(likeness), -likeness.index(max(likeness)), max(widths.values(), default=0))
    top = max(merits.values())
    best = [delimiter for delimiter in merits if merits[delimiter] == top]
    if not any(top):
        raise source.error(
            f"found one column only, starting {shown(head[0])}, and a task needs two. Add a column of "
            "labels, or set `delimiter` if it is not a comma, semicolon, tab or |."
        )
    if len(best) > 1 and top[0]:
        raise source.error(f"its columns could be separated by any of {listed(best)}. Set `delimiter`.")
    return best[0]


def _with_row_names(table: Table) -> Table:
    """R's write.table numbers the rows, and gives that column no cell in the header."""
    rows = [row.cells for row in table.rows]
    numbered = all(len(cells) == len(table.columns) + 1 and cells[0].isdigit() for cells in rows)
    if numbered and len({cells[0] for cells in rows}) == len(rows) and any(c[-1].strip() for c in rows):
        return replace(table, columns=["", *table.columns])
    return table


def _check_widths(table: Table, delimiter: str) -> None:
    """An unquoted delimiter in a text shifts the cells after it into the wrong columns."""
    if not table.rows:
        return
    width = len(table.columns)
    usual = Counter(len(row.cells) for row in table.rows).most_common(1)[0][0]
    # Where the last column may be empty, an empty extra cell can be that column, shifted.
    last_may_be_empty = not all(map(str.strip, table.cells(width - 1)))
    for index, (_, cells) in enumerate(table.rows):
        if not is_blank(cells[width:]) or (last_may_be_empty and len(cells) > max(width, usual)):
            raise table.source.error(
                f"it has {len(cells)} cells, and the header has {width}. Put quotes around any text that "
                f"holds {shown(delimiter)}, or set `delimiter` if that is not what separates the columns.",
                table.place(index),
            )
    if uneven := [index for index, row in enumerate(table.rows) if len(row.cells) != usual]:
        table.source.warn(
            f"most rows have {usual} cells, but not {counted(len(uneven), 'row')}, of which this is the "
            "first. Check that their values are in the right columns.",
            table.place(uneven[0]),
        )
