"""Text to rows, under each of the two conventions for quotes.

The standard library's reader does not say which cells were quoted, and `quoting` needs to know.
"""

import re

from probesweep.tasks.files import limits
from probesweep.tasks.files.header import HEADER_SEARCH_ROWS
from probesweep.tasks.files.source import Source
from probesweep.tasks.files.table import Row, is_blank

QUOTED_CELL = r' *+"((?:[^"]++|"")*+)" *+'


class Quoted(str):
    """A cell that was wrapped in quotes."""

    __slots__ = ()


class StrayQuoteError(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


def split_literally(source: Source, lines: list[str], delimiter: str) -> list[Row]:
    """One row per line, with quotes as ordinary characters."""
    rows: list[Row] = []
    for number, line in enumerate(lines, start=1):
        _keep(source, rows, Row(number, line.split(delimiter)))
    return rows


def split_as_csv(source: Source, lines: list[str], delimiter: str) -> list[Row]:
    """A cell that opens with a quote must close with one, and doubles those inside."""
    text = "\n".join(lines) + "\n"
    ends = re.escape(delimiter) + "\n"
    next_cell = re.compile(f'(?:{QUOTED_CELL}|(?!")([^{ends}]*+))([{ends}])').match
    rows: list[Row] = []
    position = index = 0
    while index < len(lines):
        number = index + 1
        if '"' not in lines[index]:
            cells = lines[index].split(delimiter)
            position += len(lines[index]) + 1
        else:
            cells, end = [], delimiter
            while end == delimiter:
                if not (match := next_cell(text, position)):
                    raise StrayQuoteError(index + 1)
                quoted, plain, end = match.groups()
                cells.append(plain if quoted is None else Quoted(quoted.replace('""', '"')))
                index += cells[-1].count("\n")
                position = match.end()
        index += 1
        _keep(source, rows, Row(number, cells))
    return rows


def _keep(source: Source, rows: list[Row], row: Row) -> None:
    if not is_blank(row.cells):
        rows.append(row)
        limits.check_rows(source, len(rows) - HEADER_SEARCH_ROWS)
