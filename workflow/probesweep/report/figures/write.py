"""Saving figures, each with its data."""

import base64
import io
from pathlib import Path

from probesweep.atomic import replacing
from probesweep.errors import ProbesweepError
from probesweep.report.figure_index import FigureEntry, write_index
from probesweep.report.figures.catalogue import named_sheet, sheets
from probesweep.report.figures.sheet import Sheet
from probesweep.report.figures.view import View
from probesweep.results.folder import ResultsFolder
from probesweep.study.figures import FigureOptions

# Without dates, the same scores give the same bytes.
NO_DATES = {".png": None, ".pdf": {"CreationDate": None}, ".svg": {"Date": None}}


def write_figures(folder: Path, options: FigureOptions) -> None:
    view = View(ResultsFolder(folder), options)
    with replacing(folder / "figures") as scratch:
        scratch.mkdir()
        write_index(scratch, [_save_all(name, sheet, scratch) for name, sheet in sheets(view)])


def write_figure(folder: Path, options: FigureOptions, path: Path) -> None:
    """Draw the one figure that `path` names, in the format of its suffix. A CSV file gets its data."""
    if path.suffix not in (*NO_DATES, ".csv"):
        raise ProbesweepError(f"Cannot write {path.name}: a figure's name ends in .png, .pdf, .svg or .csv.")
    sheet = named_sheet(View(ResultsFolder(folder), options), path.stem)
    with replacing(path) as scratch:
        _save(sheet, scratch)


def _save(sheet: Sheet, path: Path) -> None:
    if path.suffix == ".csv":
        sheet.data().to_csv(path, index=False)
    else:
        sheet.figure.savefig(path, metadata=NO_DATES[path.suffix])


def _save_all(name: str, sheet: Sheet, figures: Path) -> FigureEntry:
    formats = sheet.view.options.formats
    files = [f"{name}.{suffix}" for suffix in dict.fromkeys([*formats, "csv"])]
    for file in files:
        _save(sheet, figures / file)
    preview = None
    if "png" not in formats:
        sheet.figure.savefig(buffer := io.BytesIO(), format="png")
        preview = base64.b64encode(buffer.getvalue()).decode()
    return FigureEntry(name, sheet.section, sheet.title, sheet.caption, files, sheet.secondary, preview)
