"""Every layer at every checkpoint."""

import math

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from probesweep.report.figures.panel import Floats, Panel, differ, least_top
from probesweep.report.figures.sheet import Sheet
from probesweep.report.figures.view import View
from probesweep.report.figures.x_axes import UNIT_NAMES
from probesweep.results.curves import ProbeCurves
from probesweep.results.metrics import HELD_OUT_METRICS
from probesweep.results.timeline import Timeline, short_count

MOST_TICKS = 7


def heat_map(view: View, curves: ProbeCurves) -> Sheet:
    caption = (
        "The mean over seeds of every probed layer at every checkpoint. Each checkpoint has one column, "
        "however far it lies from the next. All panels share one colour scale, on which a white line marks "
        "chance. A missing score is grey."
    )
    sheet = Sheet(view, "Layers by checkpoint", caption, curves.probe)
    grids = {model: _grids(curves, model) for model in view.over_training(curves.models)}
    grids = {model: by_task for model, by_task in grids.items() if len(by_task[curves.tasks[0]]) > 1}
    if not grids:
        return sheet

    # Compressions are ratios, and a log scale keeps a hard task visible beside an easy one.
    log, label = curves.metric not in HELD_OUT_METRICS, view.metric_label(curves.metric)
    shown = {(model, task): grid.to_numpy() for model, by_task in grids.items() for task, grid in by_task.items()}
    chance = curves.chance[curves.tasks[0]]
    if differ(list(curves.chance.values())):
        # One colour must mean one thing, so each task is set against its own chance.
        against = np.divide if log else np.subtract
        shown = {(model, task): against(values, curves.chance[task]) for (model, task), values in shown.items()}
        label, chance = (f"{label} / chance", 1.0) if log else (f"{label} \N{MINUS SIGN} chance", 0.0)
    values = np.concatenate([values.ravel() for values in shown.values()])
    colours = _colour_scale(sheet, np.append(values, [chance, least_top(curves.metric, chance)]), chance, label, log)

    for model, by_task in grids.items():
        sheet.new_row()
        for task, grid in by_task.items():
            panel = sheet.add_panel([model, task], curves.metric, "layer", model=model, task=task)
            pixels = colours.to_rgba(np.ma.masked_invalid(shown[model, task]), bytes=True)
            panel.axes.imshow(pixels, origin="lower", aspect="auto", interpolation="none")
            _label_panel(panel, list(grid.index), curves.timelines[model])
            rows = curves.layers(model, task)
            times = rows["checkpoint"].map(curves.timelines[model].times).to_numpy()
            panel.record(rows, layer=rows["layer"].to_numpy(), **{panel.x_column: times})
            panel.record(pd.DataFrame({"value": [curves.chance[task]]}), control="chance")
    return sheet


def _grids(curves: ProbeCurves, model: str) -> dict[str, pd.DataFrame]:
    by_task = {task: curves.layers(model, task) for task in curves.tasks}
    layers = sorted({layer for rows in by_task.values() for layer in rows["layer"].unique()})
    return {
        task: rows.pivot(index="layer", columns="checkpoint", values="value")
        .reindex(index=layers, columns=list(curves.timelines[model].times))
        .astype(float)
        for task, rows in by_task.items()
    }


def _colour_scale(sheet: Sheet, values: Floats, chance: float, label: str, log: bool) -> ScalarMappable:
    low, high = np.nanmin(values), np.nanmax(values)
    palette = mpl.colormaps["viridis"].with_extremes(bad="#d9d9d9")
    colours = ScalarMappable((LogNorm if log else Normalize)(low, high), palette)
    bar = sheet.add_colour_bar(colours, label + (" (log)" if log else ""))
    bar.locator = LogLocator(subs=(1, 2, 5)) if high > 5 * low and log else MaxNLocator(5, steps=[1, 2, 5, 10])
    bar.formatter = StrMethodFormatter("{x:g}")
    bar.ax.xaxis.set_minor_locator(NullLocator())
    bar.ax.axvline(chance, color="white", linewidth=1.5)
    return colours


def _label_panel(panel: Panel, layers: list[int], timeline: Timeline) -> None:
    times = list(timeline.times.values())
    columns = range((len(times) - 1) % (stride := math.ceil(len(times) / MOST_TICKS)), len(times), stride)
    panel.ticks = {column: short_count(times[column]) for column in columns}
    panel.x_label, panel.x_column = (
        f"{UNIT_NAMES[timeline.unit]} (not\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}scale)",
        timeline.unit,
    )
    rows = range(0, len(layers), math.ceil(len(layers) / MOST_TICKS))
    panel.axes.set_yticks(rows, [str(layers[row]) for row in rows])
    panel.axes.tick_params(bottom=True)
    panel.axes.grid(False)
