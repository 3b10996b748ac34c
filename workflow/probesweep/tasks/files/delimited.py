"""CSV, TSV and their kin."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from probesweep.tasks.files import limits
from probesweep.tasks.files.source import Source
from probesweep.tasks.files.table import Grid, Row

_SAMPLE = 20_000  # characters; detection takes seconds a megabyte
_EXCEL_HINT = re.compile(r'"?sep=([^"\n])"?[,;\t ]*(?=\n)', re.IGNORECASE)
_INSIDE_QUOTES = {"csv": '(?:[^"]++|"")*+', "backslash": r'(?:[^"\\]++|\\[\s\S])*+'}
_DIALECTS: dict[str, dict[str, Any]] = {
    "csv": {},
    "backslash": {"escapechar": "\\"},
    "literal": {"quoting": csv.QUOTE_NONE},
}


def read_delimited(source: Source, text: str) -> Grid:
    from clevercsv import Detector

    delimiter = source.spec.delimiter
    if hint := _EXCEL_HINT.match(text):
        delimiter, text = delimiter or hint[1], text[hint.end() :]
    if not delimiter:
        sample = "\n".join(line for line in text[:_SAMPLE].split("\n") if line.strip(',;|\t "'))
        dialect = Detector().detect(sample or ",", delimiters=list(",;|\t"))
        if not (delimiter := dialect and dialect.delimiter):
            raise source.error(
                "found one column only, or no clear separator. A task needs texts and labels; set `delimiter` "
                "if it has both."
            )
    quotes = source.spec.quotes or _quotes(source, text, delimiter)
    if quotes != "literal" and (stray := re.search(_opening(delimiter), _unwrapped(text, delimiter, quotes))):
        raise source.error(
            "a cell opens with a quote and does not close with one. Wrap the whole cell in quotes and double "
            'those inside it ("""Hi,"" she said"), or set `quotes: literal` if the file never wraps cells.',
            source.place(stray.string.count("\n", 0, stray.start()) + 1),
        )
    grid = Grid(source, _rows(text, delimiter, quotes), "line")
    if not source.spec.quotes:
        _check_for_swallowed_rows(grid, text.split("\n"), delimiter)
    return grid


def _rows(text: str, delimiter: str, quotes: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MOST["bytes"]))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, **_DIALECTS[quotes])
    line = 1
    for cells in reader:
        yield Row(line, cells)
        line = reader.line_num + 1


def _opening(delimiter: str) -> str:
    return f'(?<![^{re.escape(delimiter)}\n]) *+"'


def _wrapped(delimiter: str, quotes: str) -> re.Pattern[str]:
    return re.compile(f'{_opening(delimiter)}({_INSIDE_QUOTES[quotes]})" *+(?![^{re.escape(delimiter)}\n])')


def _unwrapped(text: str, delimiter: str, quotes: str) -> str:
    """Without the cells that are properly wrapped in quotes, but with all its lines."""
    return _wrapped(delimiter, quotes).sub(lambda cell: "\n" * cell[0].count("\n"), text)


def _quotes(source: Source, text: str, delimiter: str) -> str:
    """The convention that accounts for every quote. Only tab-separated files are commonly written without one."""
    quotes = next((name for name in _INSIDE_QUOTES if '"' not in _unwrapped(text, delimiter, name)), None)
    cells = list(_wrapped(delimiter, quotes or "csv").finditer(text))
    if delimiter != "\t" or len(cells) > text.count("\n") / 2:
        return quotes or "csv"
    # A writer wraps a cell for what it holds, and a line break within one leaves uneven lines.
    even = len({line.count("\t") for line in text.split("\n") if "\t" in line}) == 1
    if quotes and any(re.search('[",;\t\n]', cell[1]) and not (even and "\t" in cell[1]) for cell in cells):
        return quotes
    if cells and text.count('"') < 8 * len(cells):
        source.warn(
            "quotes are kept as part of the text. Set `quotes: literal` if that is right, or `quotes: csv` "
            "if they only wrap cells.",
            source.place(text.count("\n", 0, cells[0].start()) + 1),
        )
    return "literal"


def _check_for_swallowed_rows(grid: Grid, lines: list[str], delimiter: str) -> None:
    """Two stray quotes can enclose whole rows and still be valid CSV. A label then ends or starts a line within."""
    ends = Counter((side, row.cells[side].strip()) for row in grid.rows for side in (0, -1))
    for row in grid.rows:
        breaks = sum(cell.count("\n") for cell in row.cells)
        pieces = [line.split(delimiter) for line in lines[row.number - 1 : row.number + breaks]] if breaks else []
        full = [cells for cells in pieces if len(cells) >= len(row.cells) > 1]
        if any(sum(ends[side, cells[side].strip()] > 1 for cells in full if cells[side]) > 1 for side in (0, -1)):
            raise grid.source.error(
                "a quoted cell that starts here spans lines that look like rows. If the quote is a stray one, "
                "delete it or set `quotes: literal`. If the lines are one text, set `quotes: csv`.",
                grid.place(row),
            )
