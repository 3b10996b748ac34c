"""From a grid to a table: finding the header, if there is one, among rows that may begin with a title."""

from collections import Counter

from probesweep.tasks.files import limits
from probesweep.tasks.files.columns import USUAL_NAMES, choose_columns, given_names, header_likeness, name_key
from probesweep.tasks.files.source import counted, shown
from probesweep.tasks.files.spellings import as_number, fold
from probesweep.tasks.files.table import HEAD_ROWS, Grid, Row, Table, filled, tidy


def read_grid(grid: Grid, tokens: bool = False) -> Table:
    source = grid.source
    if not grid.rows:
        raise source.error("it is empty. It needs one text and its label in each row.")
    names, rows = (grid.names, grid.rows) if grid.names else _header_and_body(grid, tokens)
    limits.check(source, rows=len(rows))
    chosen = choose_columns(source, names, {"text": 0} if tokens and names[0] == "1" else {})
    cells = {part: [row.cells[n] if n < len(row.cells) else "" for row in rows] for part, n in chosen.items()}
    # Rows on consecutive lines share a number here.
    cells["block"] = [row.number - index for index, row in enumerate(rows)]
    return Table(source, {part: names[n] for part, n in chosen.items()}, cells, [grid.place(row) for row in rows])


def _header_and_body(grid: Grid, tokens: bool) -> tuple[list[str], list[Row]]:
    source, head = grid.source, grid.rows[:HEAD_ROWS]
    usual = Counter(filled(row.cells) for row in head).most_common(1)[0][0]
    # Titles are less full than the rows, and the header of an index column is often blank.
    start = next(n for n, row in enumerate(head) if filled(row.cells) >= max(usual - 1, min(usual, 2)))
    if has_header := _has_header(grid, start, tokens):
        merits = [(header_likeness(source.spec, row.cells), filled(row.cells) >= usual) for row in head]
        start = merits.index(max(merits)) if max(merits)[0] else start
        names = [tidy(cell) for cell in head[start].cells]
        body = [row for row in grid.rows[start + 1 :] if any(map(str.__ne__, names, map(tidy, row.cells)))]
    else:
        body = grid.rows[start:]
        names = [str(n + 1) for n in range(Counter(len(row.cells) for row in body).most_common(1)[0][0])]
    kept = {head[start].number, *(row.number for row in body)}
    full = min(usual, len(names)) if has_header else 2
    if lost := [row for row in grid.rows if row.number not in kept and filled(row.cells) >= full]:
        source.warn(f"left out {counted(len(lost), 'full row')} as titles or headers.", grid.place(lost[0]))
    # R's write.table numbers the rows, and gives that column no cell in the header.
    numbers = {row.cells[0] for row in body if len(row.cells) == len(names) + 1 and str(row.cells[0]).isdigit()}
    if len(numbers) == len(body) and any(filled(row.cells[-1:]) for row in body):
        names = ["", *names]
    _check_widths(grid, len(names), body)
    return names, body


def _has_header(grid: Grid, start: int, tokens: bool) -> bool:
    """Only a file whose columns are given by number can lack one. Its first label is then like the others."""
    spec, top = grid.source.spec, [tidy(cell) for cell in grid.rows[start].cells]
    given = given_names(spec)
    if spec.header is not None:
        return spec.header
    if not (given or tokens) or not all(name.isdecimal() for name in given.values()):
        return True
    column = int(given.get("label", given.get("good", len(top)))) - 1
    named = not tokens and any(name_key(cell) in ranks[0] for cell in top for ranks in USUAL_NAMES.values())
    if named or not 0 <= column < len(top) or all(cell.isdecimal() for cell in top if cell):
        return True
    label, below = top[column], {tidy(cell) for row in grid.rows[start + 1 :] for cell in row.cells[column:][:1]}
    if label in below or as_number(fold(label)) is not None or (spec.good and " " in label):
        return False
    usual = {part: set.union(*ranks) for part, ranks in USUAL_NAMES.items()}
    if tokens:  # A tag that occurs once is normal.
        return name_key(top[0]) in usual["text"] or name_key(label) in usual["label"]
    if name_key(label) not in usual["label"]:
        doubt, place = "Set `header` to true or false.", grid.place(grid.rows[start])
        if not spec.good and None in map(as_number, below):
            raise grid.source.error(f"{shown(label)} could be a column's name or a label. {doubt}", place)
        grid.source.warn(f"this row is taken as the header. {doubt}", place)
    return True


def _check_widths(grid: Grid, width: int, body: list[Row]) -> None:
    """An unquoted delimiter in a text shifts the cells after it into the wrong columns."""
    usual = Counter(len(row.cells) for row in body).most_common(1)[0][0] if body else width
    # Where the last column may be empty, an empty extra cell can be that column, shifted.
    last_may_be_empty = not all(filled(row.cells[width - 1 : width]) for row in body)
    for row in body:
        if grid.unit == "line" and (
            filled(row.cells[width:]) or (last_may_be_empty and len(row.cells) > max(width, usual))
        ):
            raise grid.source.error(
                f"it has {len(row.cells)} cells for {counted(width, 'column')}. Put quotes around any text that "
                "holds the delimiter, or set `delimiter` or `quotes`.",
                grid.place(row),
            )
    if uneven := [row for row in body if len(row.cells) != usual]:
        grid.source.warn(
            f"most rows have {usual} cells, but not {counted(len(uneven), 'row')}, of which this is the "
            "first. Check that their values are in the right columns.",
            grid.place(uneven[0]),
        )
