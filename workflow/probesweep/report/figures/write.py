"""Choosing the figures that suit a study, and saving them."""

import base64
import io
from collections.abc import Iterator
from pathlib import Path

from probesweep.atomic import replacing
from probesweep.errors import ProbesweepError
from probesweep.report.figure_index import FigureEntry, write_index
from probesweep.report.figures.bars import comparison_bars, label_distribution, single_layer_bars
from probesweep.report.figures.heat_map import heat_map
from probesweep.report.figures.loss import loss_by_training_size
from probesweep.report.figures.profile import layer_profile
from probesweep.report.figures.sheet import Sheet
from probesweep.report.figures.style import theme
from probesweep.report.figures.trajectories import trajectories
from probesweep.results.curves import probe_curves
from probesweep.results.folder import ResultsFolder
from probesweep.study.figures import FigureOptions

# Without dates, the same scores give the same bytes.
NO_DATES = {"png": None, "pdf": {"CreationDate": None}, "svg": {"Date": None}}


def write_figures(folder: Path, options: FigureOptions) -> None:
    results = ResultsFolder(folder)
    with replacing(folder / "figures") as scratch, theme():
        scratch.mkdir()
        entries = [_save(sheet, scratch, options, results.partial) for sheet in sheets(results, options.metric)]
        write_index(scratch, entries)


def write_figure(folder: Path, options: FigureOptions, path: Path) -> None:
    """Draw the one figure that `path` names, in the format of its suffix."""
    suffix = path.suffix.removeprefix(".")
    if suffix not in NO_DATES:
        raise ProbesweepError(f"Cannot write {path.name}: a figure's name ends in .png, .pdf or .svg.")
    results, names = ResultsFolder(folder), []
    with theme():
        for sheet in sheets(results, options.metric):
            if sheet.name == path.stem:
                with replacing(path) as scratch:
                    sheet.finish(results.partial).savefig(scratch, dpi=options.dpi, metadata=NO_DATES[suffix])
                return
            names.append(sheet.name)
    raise ProbesweepError(f"This study has no figure '{path.stem}'. Its figures are: {', '.join(names)}.")


def sheets(results: ResultsFolder, metric: str) -> Iterator[Sheet]:
    """Each source yields nothing when the study has no data for its figure."""
    probes = probe_curves(results, metric)
    yield from comparison_bars(results, probes)
    for curves in probes:
        yield from trajectories(curves)
        yield from heat_map(curves)
        yield from layer_profile(curves)
        yield from single_layer_bars(curves)
        yield from loss_by_training_size(results, curves)
    yield from label_distribution(results)


def _save(sheet: Sheet, figures: Path, options: FigureOptions, partial: bool) -> FigureEntry:
    figure = sheet.finish(partial)
    files = {suffix: f"{sheet.name}.{suffix}" for suffix in options.formats}
    for suffix, name in files.items():
        figure.savefig(figures / name, dpi=options.dpi, metadata=NO_DATES[suffix])
    preview = None
    if "png" not in files:
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=options.dpi)
        preview = base64.b64encode(buffer.getvalue()).decode()
    return FigureEntry(
        sheet.name, sheet.section, sheet.title, sheet.caption, list(files.values()), sheet.secondary, preview
    )
