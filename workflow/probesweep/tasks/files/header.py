"""Finding the header in rows that may begin with a title."""

from collections import Counter

from probesweep.study.tasks import FileTask
from probesweep.tasks.files import limits
from probesweep.tasks.files.columns import header_likeness
from probesweep.tasks.files.source import Source, counted
from probesweep.tasks.files.table import Row, Table, tidy

HEADER_SEARCH_ROWS = 30


def header_index(spec: FileTask, rows: list[Row]) -> int:
    """The first row that names most of the task's columns, or else the first that is as full as most."""
    head = rows[:HEADER_SEARCH_ROWS]
    likeness = [header_likeness(spec, row.cells) for row in head]
    fullness = [_filled(row) for row in head]
    usual = Counter(fullness).most_common(1)[0][0]
    if max(likeness):
        return max(range(len(head)), key=lambda index: (likeness[index], fullness[index] >= usual))
    # The header of an index column is often blank.
    return next(index for index, filled in enumerate(fullness) if filled >= max(usual - 1, min(usual, 2)))


def table_below_header(source: Source, rows: list[Row], unit: str) -> Table:
    """`rows` holds no blank ones."""
    if not rows:
        raise source.error("it is empty. It needs a header, and below it one text per row.")
    start = header_index(source.spec, rows)
    header = rows[start]
    if full := [row for row in rows[:start] if _filled(row) >= _filled(header)]:
        source.warn(
            f"left out {counted(len(full), 'full row')} above the header, which is {unit} {header.number}. "
            "Move any data below the header.",
            f"{unit} {full[0].number}",
        )
    body = _without_repeated_headers(source, header, rows[start + 1 :], unit)
    limits.check_rows(source, len(body))
    return Table(source, header.cells, body, unit)


def _without_repeated_headers(source: Source, header: Row, body: list[Row], unit: str) -> list[Row]:
    names = [tidy(cell) for cell in header.cells]
    repeats = {
        row.number
        for row in body
        if len(row.cells) == len(names) and all(tidy(cell) == name for cell, name in zip(row.cells, names, strict=True))
    }
    if repeats:
        source.warn(f"left out {counted(len(repeats), 'repeat')} of the header.", f"{unit} {min(repeats)}")
    return [row for row in body if row.number not in repeats]


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)
