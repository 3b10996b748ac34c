"""Every layer at every checkpoint."""

from collections.abc import Iterator

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from probesweep.report.figures.marks import least_top
from probesweep.report.figures.sheet import Sheet, name_ticks
from probesweep.report.figures.time_axis import UNIT_NAMES
from probesweep.results.curves import ProbeCurves
from probesweep.results.metrics import HELD_OUT_METRICS, METRIC_NAMES
from probesweep.results.timeline import Timeline, short_count


def heat_map(curves: ProbeCurves) -> Iterator[Sheet]:
    grids = {model: _grids(curves, model) for model in curves.models if len(curves.timelines[model].times) > 1}
    grids = {model: by_task for model, by_task in grids.items() if len(by_task[0]) > 1}
    if not grids:
        return
    caption = (
        "The mean over seeds of every probed layer at every checkpoint. Each checkpoint has one column, "
        "however far it lies from the next. All panels share one colour scale. A missing score is grey."
    )
    sheet = Sheet("heat_map", "Layers by checkpoint", caption, "layer", curves.probe)
    values = np.concatenate([grid.to_numpy().ravel() for by_task in grids.values() for grid in by_task])
    colours = _colour_scale(sheet, curves, values[np.isfinite(values)].tolist())
    for model, by_task in grids.items():
        for axes, grid in zip(sheet.add_row([f"{model}\n{task}" for task in curves.tasks]), by_task, strict=True):
            _draw_panel(axes, grid, curves.timelines[model], colours)
    yield sheet


def _grids(curves: ProbeCurves, model: str) -> list[pd.DataFrame]:
    by_task = [curves.layers(model, task) for task in curves.tasks]
    layers = sorted({layer for rows in by_task for layer in rows["layer"].unique()})
    return [
        rows.pivot(index="layer", columns="checkpoint", values="value")
        .reindex(index=layers, columns=list(curves.timelines[model].times))
        .astype(float)
        for rows in by_task
    ]


def _colour_scale(sheet: Sheet, curves: ProbeCurves, values: list[float]) -> ScalarMappable:
    chances = [level for level in curves.chance.values() if np.isfinite(level)]
    # Compressions are ratios, and a log scale keeps a hard task visible beside an easy one.
    log = curves.metric not in HELD_OUT_METRICS
    low = min(value for value in [*values, *chances] if value > 0 or not log)
    # A least range, so that noise around chance is not painted as structure.
    high = max(*values, *chances, least_top(curves.metric, low))
    palette = mpl.colormaps["viridis"].with_extremes(bad="#d9d9d9")
    colours = ScalarMappable((LogNorm if log else Normalize)(low, high), palette)
    bar = sheet.add_colour_bar(colours, METRIC_NAMES[curves.metric] + (", log scale" if log else ""))
    bar.locator = LogLocator(subs=(1, 2, 5)) if high > 5 * low and log else MaxNLocator(5, steps=[1, 2, 5, 10])
    bar.formatter = StrMethodFormatter("{x:g}")
    bar.ax.yaxis.set_minor_locator(NullLocator())
    for level in chances:
        bar.ax.axhline(level, color="white", linewidth=1.5)
    sheet.caption += " A white line on the scale marks chance." if chances else ""
    return colours


def _draw_panel(axes: Axes, grid: pd.DataFrame, timeline: Timeline, colours: ScalarMappable) -> None:
    axes.grid(False)
    pixels = colours.to_rgba(np.ma.masked_invalid(grid.to_numpy()), bytes=True)
    axes.imshow(pixels, origin="lower", aspect="auto", interpolation="none")
    times = list(timeline.times.values())
    columns = sorted({round(place) for place in np.linspace(0, len(times) - 1, 5)})
    name_ticks(axes, columns, [short_count(times[column]) for column in columns])
    rows = range(0, len(grid), -(-len(grid) // 7))
    axes.set_yticks(rows, [str(grid.index[row]) for row in rows])
    axes.tick_params(bottom=True, length=3)
    axes.set_xlabel(f"{UNIT_NAMES[timeline.unit]} (not to scale)")
