"""The reader of CSV, TSV and other delimited text. It never lets a stray quote merge rows unnoticed."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from probesweep.tasks.files.table import LIMITS, Grid, GridRow, InputFile, count_filled, unix_line_ends
from probesweep.tasks.rows import LONGEST_TEXT

_DETECTION_SAMPLE = 100_000  # characters; finding the delimiter takes seconds for a megabyte
_EXCEL_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*(?=[\r\n])', re.IGNORECASE)
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")
# Both are keyed by the values of `quotes`.
_INSIDE_QUOTES = {"csv": '(?:[^"]++|"")*+', "backslash": r'(?:[^"\\]++|\\[\s\S])*+'}
_READER_OPTIONS: dict[str, dict[str, Any]] = {
    "csv": {},
    "backslash": {"escapechar": "\\"},
    "literal": {"quoting": csv.QUOTE_NONE},
}
_SWALLOWED_ROWS = (
    "a quoted cell that starts here spans lines that look like rows. If the quote is a stray one, "
    "delete it or set `quotes: literal`. If the lines are one text, set `quotes: csv`."
)


def read_delimited(file: InputFile, as_written: str) -> Grid:
    """Line ends inside a cell stay as they are written, because a span's offsets count them."""
    delimiter = file.spec.delimiter
    if sep_line := _EXCEL_SEP_LINE.match(as_written):
        as_written = as_written[sep_line.end() :]
        delimiter = delimiter or sep_line[1]
    delimiter = delimiter or _detect_delimiter(file, unix_line_ends(as_written[:_DETECTION_SAMPLE]))
    _check_size_before_parsing(file, as_written, delimiter)
    if file.spec.comments:
        as_written = _without_comments(as_written, delimiter, file.spec.quotes or "csv")
    text = unix_line_ends(as_written)
    quotes = file.spec.quotes or _detect_quotes(file, text, delimiter)
    if quotes != "literal":
        unquoted = _remove_quoted_cells(text, delimiter, quotes)
        file.check_limits(cells=unquoted.count(delimiter))
        if '"' in unquoted and (unclosed := re.search(_opening_quote(delimiter), unquoted)):
            raise file.error(
                "a cell opens with a quote and does not close with one. Wrap the whole cell in quotes and double "
                'those inside it ("""Hi,"" she said"), or set `quotes: literal` if the file never wraps cells.',
                file.location_in(unquoted, unclosed.start()),
            )
    try:
        grid = Grid(file, _parse_rows(as_written, delimiter, quotes), "line")
    except csv.Error:
        raise file.error(f"a cell has more than {LONGEST_TEXT:,} characters, which is the limit.") from None
    if file.spec.comments is None:
        _refuse_comments_among_rows(grid)
    n_lines = text.rstrip().count("\n") + 1
    if not file.spec.quotes and len(grid.rows) < n_lines:
        _check_for_swallowed_rows(grid, text.split("\n"), delimiter)
    return grid


def _check_size_before_parsing(file: InputFile, text: str, delimiter: str) -> None:
    """Finding out how a file quotes its cells takes long, and one line can hold any number of them."""
    line_ends = max(text.count("\n"), text.count("\r"))
    if '"' not in text:
        file.check_limits(cells=line_ends + text.count(delimiter))
    if line_ends > LIMITS["rows"] and not file.spec.comments:
        # A wrong guess about the quotes only merges rows.
        with suppress(csv.Error):
            Grid(file, _parse_rows(text, delimiter, file.spec.quotes or "csv"), "line")


def _without_comments(text: str, delimiter: str, quotes: str) -> str:
    """Comments become blank, so that line numbers stay the same. A line inside a quoted cell is never a comment."""
    comment = r"(?<![^\r\n])#[^\r\n]*"
    cell_or_comment = comment if quotes == "literal" else f"{_quoted_cell(delimiter, quotes).pattern}|{comment}"
    return re.sub(cell_or_comment, lambda found: " " if found[0].startswith("#") else found[0], text)


def _refuse_comments_among_rows(grid: Grid) -> None:
    """Lines above the header are skipped whatever they hold."""
    marked = []
    has_started = False
    for row in grid.rows:
        if has_started and row.cells[0].startswith("#" if len(row.cells) == 1 else "# "):
            marked.append(row)
        has_started = has_started or (count_filled(row.cells) > 1 and not row.cells[0].startswith("#"))
    if not marked:
        return
    # A text may start with # too, but then its label occurs in other rows.
    known = {cell for row in grid.rows if not row.cells[0].startswith("#") for cell in enumerate(row.cells[1:])}
    for row in marked:
        if known.isdisjoint(enumerate(row.cells[1:])):
            message = "this line looks like a comment. Set `comments: true` if it is one, and false if it is a row."
            raise grid.file.error(message, grid.location(row))


def _detect_delimiter(file: InputFile, text: str) -> str:
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    lines = [line for line in text.split("\n") if line.strip(',;|\t "') and not (file.spec.comments and line[0] == "#")]
    if not lines:
        return ","
    dialects = [SimpleDialect(delimiter, quote, "") for delimiter in ",;|\t" for quote in ('"', "")]
    scores = ConsistencyDetector().compute_consistency_scores("\n".join(lines[:100]), dialects)
    best = {str(dialect.delimiter) for dialect in ConsistencyDetector.get_best_dialects(scores)}
    if len(best) > 1:
        raise file.error("it has one column only, or no clear separator. If it has several, set `delimiter`.")
    return best.pop()


def _parse_rows(text: str, delimiter: str, quotes: str) -> Iterator[GridRow]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_TEXT))
    # A StringIO would take four bytes for each character.
    lines = (line[0] for line in _LINE.finditer(text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, **_READER_OPTIONS[quotes])
    line = 1
    for cells in reader:
        yield GridRow(line, cells)
        line = reader.line_num + 1


def _opening_quote(delimiter: str) -> str:
    """A regular expression for a quote at the start of a cell."""
    return f'(?<![^{re.escape(delimiter)}\r\n]) *+"'


def _quoted_cell(delimiter: str, quotes: str) -> re.Pattern[str]:
    """Matches a cell that is properly wrapped in quotes. Group 1 is its content."""
    return re.compile(f'{_opening_quote(delimiter)}({_INSIDE_QUOTES[quotes]})" *+(?![^{re.escape(delimiter)}\r\n])')


def _remove_quoted_cells(text: str, delimiter: str, quotes: str) -> str:
    """Line breaks inside the cells are kept, so that line numbers stay the same."""
    if '"' not in text:
        return text
    return _quoted_cell(delimiter, quotes).sub(lambda cell: "\n" * cell[0].count("\n"), text)


def _detect_quotes(file: InputFile, text: str, delimiter: str) -> str:
    """The value of `quotes` that leaves the fewest stray quotes."""
    conventions = ["csv", "backslash"] if '\\"' in text else ["csv"]
    unquoted = {name: _remove_quoted_cells(text, delimiter, name) for name in conventions}
    quotes = min(conventions, key=lambda name: unquoted[name].count('"'))
    if delimiter != "\t":
        return quotes

    # Tab-separated files are often written without quoting, and then a quote is part of the text.
    cells = list(_quoted_cell(delimiter, quotes).finditer(text))
    is_quoting = _looks_like_quoting(text, unquoted[quotes], [cell[1] for cell in cells])
    n_stray = unquoted[quotes].count('"')
    is_uncertain = n_stray > 0 if is_quoting else n_stray <= 4 * len(cells)
    if cells and is_uncertain:
        file.warn(
            f"quotes around a whole cell are {'removed' if is_quoting else 'kept'}, which may be wrong. Set "
            "`quotes: csv` if they only wrap cells, or `quotes: literal` if they belong to the text.",
            file.location_in(text, cells[0].start()),
        )
    return quotes if is_quoting else "literal"


def _looks_like_quoting(text: str, unquoted: str, contents: list[str]) -> bool:
    """Whether a CSV writer put the quotes around these cells of a tab-separated file."""
    n_stray = unquoted.count('"')
    # Some writers quote every text.
    if len(contents) > text.count("\n") / 2:
        return True
    # Others quote the texts that need it. If all lines have equally many tabs, no tab is really inside a text.
    has_even_lines = len({line.count("\t") for line in text.split("\n") if "\t" in line}) == 1
    n_needed = 0
    for content in contents:
        if re.search('["\t\n]', content) and not (has_even_lines and "\t" in content):
            n_needed += 1
    if 2 * n_needed >= max(n_stray, 1):
        return True
    # Excel also quotes every text that holds the locale's list separator.
    separators = {mark for mark in ",;" if not re.search(rf"{mark}(?!\d)", unquoted)}
    return n_stray == 0 and all(separators.intersection(content) and "\t" not in content for content in contents)


def _check_for_swallowed_rows(grid: Grid, lines: list[str], delimiter: str) -> None:
    """Two stray quotes can enclose whole rows and still be valid CSV. The enclosed lines start or end with labels."""
    edge_counts = {edge: Counter(row.cells[edge].strip() for row in grid.rows) for edge in (0, -1)}
    for row in grid.rows:
        n_breaks = sum(unix_line_ends(cell).count("\n") for cell in row.cells)
        if not n_breaks:
            continue
        split_lines = [line.split(delimiter) for line in lines[row.number - 1 : row.number + n_breaks]]
        full_lines = [cells for cells in split_lines if len(cells) >= len(row.cells) > 1]
        for edge, counts in edge_counts.items():
            # A value that recurs in the first or last column is probably a label.
            labels = [cells[edge] for cells in full_lines if cells[edge] and counts[cells[edge].strip()] > 1]
            if len(labels) > 1:
                raise grid.file.error(_SWALLOWED_ROWS, grid.location(row))
        if n_breaks > 1 and all(len(cells) == len(row.cells) for cells in split_lines):
            grid.file.warn(_SWALLOWED_ROWS, grid.location(row))
