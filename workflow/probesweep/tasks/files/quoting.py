"""Whether quotes wrap cells or belong to the text. The wrong choice merges rows or alters texts."""

import re
from collections import Counter
from collections.abc import Iterator

from probesweep.errors import ProbesweepError
from probesweep.tasks.files.header import header_index
from probesweep.tasks.files.source import Source, counted
from probesweep.tasks.files.spellings import as_number
from probesweep.tasks.files.splitting import (
    QUOTED_CELL,
    Quoted,
    StrayQuoteError,
    split_as_csv,
    split_literally,
)
from probesweep.tasks.files.table import Row

_WRAPPED = re.compile(QUOTED_CELL)


def split_rows(source: Source, lines: list[str], delimiter: str) -> list[Row]:
    if source.spec.quotes == "literal":
        return split_literally(source, lines, delimiter)
    # Only tab-separated files are commonly written without quoting.
    may_be_literal = delimiter == "\t" and source.spec.quotes is None
    try:
        rows = split_as_csv(source, lines, delimiter)
    except StrayQuoteError as stray:
        if may_be_literal and (literal := _literal_rows(source, lines)):
            return literal
        raise _stray_quote(source, stray.line) from None
    if source.spec.quotes == "csv" or not rows:
        return rows
    table = rows[header_index(source.spec, rows) :]
    if not any(isinstance(cell, Quoted) for cell in _cells(table)):
        return rows
    merged, certain = _merged_rows(table, lines, delimiter)
    rather_literal = may_be_literal and _tabs_need_literal_reading(table, merged, certain)
    if rather_literal and (literal := _literal_rows(source, lines, doubted=merged)):
        return literal
    if rather_literal or (may_be_literal and _bare_quotes(table)):
        first = next(row for row in table if any(isinstance(cell, Quoted) for cell in row.cells))
        source.warn(
            "quotes around a whole cell are removed, though the file does not quote consistently. "
            "Set `quotes: csv` if that is right, or `quotes: literal` to keep them.",
            f"line {first.number}",
        )
    if merged:
        message = (
            "a quoted cell that starts here spans lines that look like rows. If the quote is a stray one, "
            "delete it or set `quotes: literal`. If the lines are one text, set `quotes: csv`."
        )
        if certain or delimiter == "\t":
            raise source.error(message, f"line {merged[0]}")
        source.warn(f"{message} ({counted(len(merged), 'cell')} in all.)", f"line {merged[0]}")
    return rows


def _stray_quote(source: Source, line: int) -> ProbesweepError:
    return source.error(
        "a cell opens with a quote and does not close with one. Wrap the whole cell in quotes and double "
        'those inside it ("""Hi,"" she said"), or set `quotes: literal` if the file never wraps cells.',
        f"line {line}",
    )


def _cells(rows: list[Row]) -> Iterator[str]:
    return (cell for row in rows for cell in row.cells)


def _bare_quotes(table: list[Row]) -> list[int]:
    """Lines with a quote that a CSV writer would have escaped."""
    return [row.number for row in table for cell in row.cells if '"' in cell and not isinstance(cell, Quoted)]


def _merged_rows(table: list[Row], lines: list[str], delimiter: str) -> tuple[list[int], bool]:
    """Where two stray quotes seem to have joined rows, and whether their values bear that out."""
    spanning = {row.number: breaks for row in table if (breaks := sum(c.count("\n") for c in row.cells))}
    if not spanning:
        return [], False
    width = Counter(len(row.cells) for row in table).most_common(1)[0][0]
    categories = _categories(table[1:], width)

    def looks_like_row(line: str) -> bool:
        cells = [cell.strip(' "').casefold() for cell in line.split(delimiter)]
        # A delimiter within the text shifts the columns after it, so those are counted from the end.
        return len(cells) >= width and all(
            cells[column] in known or cells[column - width] in known for column, known in categories.items()
        )

    spans = {number: lines[number - 1 : number + breaks] for number, breaks in spanning.items()}
    if merged := [number for number, span in spans.items() if sum(map(looks_like_row, span)) > 1]:
        return merged, bool(categories)
    # Quotes that swallow a whole class or group hide its value, and leave only the shape to go by.
    fewest = 2 if delimiter == "\t" else 3
    return [
        number
        for number, span in spans.items()
        if len(span) >= fewest and all(line.count(delimiter) == width - 1 for line in span if line)
    ], False


def _categories(body: list[Row], width: int) -> dict[int, set[str]]:
    """The values of each column that, like a label, keeps repeating the same few."""
    counts: list[Counter[str]] = [Counter() for _ in range(width)]
    for row in body:
        for count, cell in zip(counts, row.cells, strict=False):
            count[cell.strip(' "').casefold()] += 1
    return {
        column: set(count)
        for column, count in enumerate(counts)
        if count and len(count) <= len(body) / 5 and list(count.values()).count(1) <= 1
    }


def _tabs_need_literal_reading(table: list[Row], merged: list[int], certain: bool) -> bool:
    """Of a tab-separated file that both conventions can split."""
    if merged:
        return certain or bool(_bare_quotes(table))
    quoted = [cell for cell in _cells(table) if isinstance(cell, Quoted)]
    width = len(table[0].cells)
    if any(len(row.cells) < width and "\t" in "".join(row.cells) for row in table):
        return True
    if any(re.search('["\t\n]', cell) for cell in quoted) or _quotes_a_whole_column(table):
        return False
    return bool(_bare_quotes(table)) or not _quoted_as_excel_does(table, quoted)


def _quotes_a_whole_column(table: list[Row]) -> bool:
    counts = Counter(column for row in table for column, cell in enumerate(row.cells) if isinstance(cell, Quoted))
    return max(counts.values()) >= len(table) - 1 or any(isinstance(c, Quoted) for c in table[0].cells)


def _quoted_as_excel_does(table: list[Row], quoted: list[Quoted]) -> bool:
    """Excel wraps exactly the cells that hold the locale's list separator, even between tabs."""
    plain = [cell for cell in _cells(table) if not isinstance(cell, Quoted) and as_number(cell) is None]
    separators = [mark for mark in ",;" if not any(mark in cell for cell in plain)]
    return all(any(mark in cell for mark in separators) for cell in quoted)


def _literal_rows(source: Source, lines: list[str], doubted: list[int] | None = None) -> list[Row] | None:
    """The literal reading, unless the file is rather CSV with a slip in it."""
    rows = split_literally(source, lines, "\t")
    table = rows[header_index(source.spec, rows) :]
    if len({len(row.cells) for row in table[1:]}) > 1 or any(map(_WRAPPED.fullmatch, table[0].cells)):
        return None
    with_quotes = [(row.number, cell) for row in table for cell in row.cells if '"' in cell]
    wrapped = [(number, match[1]) for number, cell in with_quotes if (match := _WRAPPED.fullmatch(cell))]
    bare = len(with_quotes) - len(wrapped)
    escaped = sum('""' in inside for _, inside in wrapped)
    if escaped >= max(bare / 2, 1) or len(wrapped) > len(table) / 2:
        return None
    doubts = [*(doubted or []), *(number for number, _ in wrapped)]
    if escaped or doubted or (doubts and bare <= 2 * len(doubts)):
        source.warn(
            f"quotes are kept as part of the text ({counted(len(with_quotes), 'cell')}). "
            "Set `quotes: literal` if that is right, or `quotes: csv` if they only wrap cells.",
            f"line {min(doubts)}",
        )
    return rows
