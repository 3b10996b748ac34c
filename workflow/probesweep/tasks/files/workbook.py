"""Excel and OpenDocument workbooks."""

import io

from probesweep.tasks.files import limits
from probesweep.tasks.files.columns import header_likeness, name_key
from probesweep.tasks.files.source import Source, listed, shown
from probesweep.tasks.files.table import HEAD_ROWS, Grid, Row, Typed


def read_workbook(source: Source, data: bytes) -> Grid:
    from python_calamine import CalamineError, CalamineWorkbook

    def grid(title: str) -> Grid:
        sheet = book.get_sheet_by_name(title)
        limits.check(source, cells=sheet.height * sheet.width)
        values = enumerate(sheet.to_python(skip_empty_area=False), start=1)
        rows = (Row(number, [_cell(value) for value in row]) for number, row in values)
        return Grid(source, rows, f"sheet {shown(title)}, row")

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        titles = book.sheet_names
        if (wanted := source.spec.sheet) is not None:
            found = [wanted] if wanted in titles else [t for t in titles if name_key(t) == name_key(wanted)]
            if len(found) != 1:
                raise source.error(f"there is no sheet {shown(wanted)}. Set `sheet` to one of {listed(titles)}.")
            return grid(found[0])
        grids = {title: found_grid for title in titles if (found_grid := grid(title)).rows}
    except (CalamineError, OSError) as error:
        raise source.error(f"this workbook cannot be read ({error}). Save its table anew, with no password.") from None
    if len(grids) <= 1:
        return next(iter(grids.values()), Grid(source, [], "row"))
    fit = [t for t in grids if any(header_likeness(source.spec, row.cells) for row in grids[t].rows[:HEAD_ROWS])]
    if len(fit) != 1:
        raise source.error(f"several sheets hold data: {listed([*grids])}. Set `sheet` to one of them.")
    source.warn(f"only {shown(fit[0])} of {listed([*grids])} has the task's columns. Set `sheet` to confirm it.")
    return grids[fit[0]]


def _cell(value: object) -> str:
    if isinstance(value, str):
        return value
    return Typed(str(value).upper() if isinstance(value, bool) else str(value).removesuffix(".0"))
