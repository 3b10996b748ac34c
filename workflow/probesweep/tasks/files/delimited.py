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

_EXCEL_HINT = re.compile(r'"?sep=([^"\n])"?[,;\t ]*(?=\n)', re.IGNORECASE)
_INSIDE_QUOTES = {"csv": '(?:[^"]++|"")*+', "backslash": r'(?:[^"\\]++|\\[\s\S])*+'}
_DIALECTS: dict[str, dict[str, Any]] = {
    "csv": {},
    "backslash": {"escapechar": "\\"},
    "literal": {"quoting": csv.QUOTE_NONE},
}


def read_delimited(source: Source, text: str) -> Grid:
    hint = _EXCEL_HINT.match(text)
    text = text[hint.end() :] if hint else text
    delimiter = source.spec.delimiter or (hint[1] if hint else _delimiter(source, text))
    quotes = source.spec.quotes or _quotes(source, text, delimiter)
    if quotes != "literal" and (stray := re.search(_opening(delimiter), _unwrapped(text, delimiter, quotes))):
        raise source.error(
            "a cell opens with a quote and does not close with one. Wrap the whole cell in quotes and double "
            'those inside it ("""Hi,"" she said"), or set `quotes: literal` if the file never wraps cells.',
            source.place(stray.string.count("\n", 0, stray.start()) + 1),
        )
    grid = Grid(source, _rows(text, delimiter, quotes), "line")
    if not source.spec.quotes and len(grid.rows) < text.rstrip().count("\n") + 1:
        _check_for_swallowed_rows(grid, text.split("\n"), delimiter)
    return grid


def _delimiter(source: Source, text: str) -> str:
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    # Detection takes seconds a megabyte, so it sees the first lines only.
    sample = "\n".join([line for line in text[:100_000].split("\n") if line.strip(',;|\t "')][:100])
    if not sample:
        return ","
    dialects = [SimpleDialect(delimiter, quote, "") for delimiter in ",;|\t" for quote in ('"', "")]
    scores = ConsistencyDetector().compute_consistency_scores(sample, dialects)
    best = {str(dialect.delimiter) for dialect in ConsistencyDetector.get_best_dialects(scores)}
    if len(best) > 1:
        raise source.error("it has one column only, or no clear separator. If it has several, set `delimiter`.")
    return best.pop()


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
    """The convention that leaves the fewest quotes loose. Only tab-separated files are often written without one."""
    rests = {name: _unwrapped(text, delimiter, name) for name in _INSIDE_QUOTES if name == "csv" or '\\"' in text}
    quotes = min(rests, key=lambda name: rests[name].count('"'))
    loose = rests[quotes].count('"')
    if delimiter != "\t":
        return quotes
    cells = list(_wrapped(delimiter, quotes).finditer(text))
    # A writer wraps every text, or those that need it. A tab within a text makes the lines uneven.
    even = len({line.count("\t") for line in text.split("\n") if "\t" in line}) == 1
    needed = sum(bool(re.search('["\t\n]', cell[1])) and not (even and "\t" in cell[1]) for cell in cells)
    # Excel also wraps each text that holds the locale's list separator.
    marks = {mark for mark in ",;" if not re.search(rf"{mark}(?!\d)", rests[quotes])}
    as_excel = not loose and all(marks.intersection(cell[1]) and "\t" not in cell[1] for cell in cells)
    wraps = len(cells) > text.count("\n") / 2 or 2 * needed >= max(loose, 1) or as_excel
    if cells and (loose if wraps else loose <= 4 * len(cells)):
        source.warn(
            f"quotes around a whole cell are {'removed' if wraps else 'kept'}, though that is in doubt. Set "
            "`quotes: csv` if they only wrap cells, or `quotes: literal` if they belong to the text.",
            source.place(text.count("\n", 0, cells[0].start()) + 1),
        )
    return quotes if wraps else "literal"


def _check_for_swallowed_rows(grid: Grid, lines: list[str], delimiter: str) -> None:
    """Two stray quotes can enclose whole rows and still be valid CSV. A label then ends or starts a line within."""
    ends = Counter((side, row.cells[side].strip()) for row in grid.rows for side in (0, -1))
    for row in grid.rows:
        breaks = sum(cell.count("\n") for cell in row.cells)
        pieces = [line.split(delimiter) for line in lines[row.number - 1 : row.number + breaks]] if breaks else []
        full = [cells for cells in pieces if len(cells) >= len(row.cells) > 1]
        doubt = (
            "a quoted cell that starts here spans lines that look like rows. If the quote is a stray one, "
            "delete it or set `quotes: literal`. If the lines are one text, set `quotes: csv`."
        )
        if any(sum(ends[side, cells[side].strip()] > 1 for cells in full if cells[side]) > 1 for side in (0, -1)):
            raise grid.source.error(doubt, grid.place(row))
        if breaks > 1 and all(len(cells) == len(row.cells) for cells in pieces):
            grid.source.warn(doubt, grid.place(row))
