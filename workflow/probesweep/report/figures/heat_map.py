"""The heat map of every layer at every checkpoint."""

import math
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import FuncNorm, Normalize
from matplotlib.ticker import FixedLocator, MaxNLocator, StrMethodFormatter

from probesweep.report.figures.axis_ticks import UNIT_NAMES
from probesweep.report.figures.chart import Chart
from probesweep.report.figures.colour_scale import ColourScale, colour_scale
from probesweep.report.figures.panel import Panel, differ
from probesweep.report.figures.plot_data import PlotData
from probesweep.report.wording import short_count
from probesweep.results.curves import ProbeCurves, Timeline

MOST_TICKS = 7


def heat_map(data: PlotData, curves: ProbeCurves) -> Chart:
    caption = (
        "The mean over seeds of every probed layer at every checkpoint. Each checkpoint has one column, "
        "however far it lies from the next. All panels share one colour scale, on which a white line marks "
        "chance. A missing score is grey."
    )
    chart = Chart(data, "Layers by checkpoint", caption, curves.probe)
    grids = {model: _grids(curves, model) for model in data.with_several_checkpoints(curves.models)}
    grids = {model: by_task for model, by_task in grids.items() if len(by_task[curves.tasks[0]]) > 1}
    if not grids:
        return chart

    is_ratio = curves.metric.from_code
    if is_ratio:
        chart.caption_sentences.append("Colour is proportional to the bits that the probe saves.")
    label = data.metric_label(curves.metric)
    shown = {(model, task): grid.to_numpy() for model, by_task in grids.items() for task, grid in by_task.items()}
    chance = curves.chance[curves.tasks[0]]
    if differ(list(curves.chance.values())):
        # A colour must mean the same in every panel, so each task is shown relative to its own chance level.
        relative = np.divide if is_ratio else np.subtract
        shown = {(model, task): relative(values, curves.chance[task]) for (model, task), values in shown.items()}
        label += " / chance" if is_ratio else " \N{MINUS SIGN} chance"
        chance = 1.0 if is_ratio else 0.0
    values = np.concatenate([values.ravel() for values in shown.values()])
    colours = add_colour_bar(chart, colour_scale(values, chance, curves.metric), chance, label)

    for model, by_task in grids.items():
        chart.new_row()
        for task, grid in by_task.items():
            panel = chart.add_panel(chart.title_of(model, task), curves.metric.name, "layer", model=model, task=task)
            pixels = colours.to_rgba(np.ma.masked_invalid(shown[model, task]), bytes=True)
            panel.axes.imshow(pixels, origin="lower", aspect="auto", interpolation="none")
            _label_panel(panel, list(grid.index), curves.timelines[model])
            rows = curves.layers(model, task)
            times = rows["checkpoint"].map(curves.timelines[model].times).to_numpy()
            panel.record(rows, layer=rows["layer"].to_numpy(), **{panel.x_column: times})
            panel.record(pd.DataFrame({"value": [curves.chance[task]]}), control="chance")
    return chart


def _grids(curves: ProbeCurves, model: str) -> dict[str, pd.DataFrame]:
    """For each task, a table of layers x checkpoints."""
    by_task = {task: curves.layers(model, task) for task in curves.tasks}
    layers = sorted({layer for rows in by_task.values() for layer in rows["layer"].unique()})
    return {
        task: rows.pivot(index="layer", columns="checkpoint", values="value")
        .reindex(index=layers, columns=list(curves.timelines[model].times))
        .astype(float)
        for task, rows in by_task.items()
    }


def _negative_inverse(values: Any) -> Any:
    with np.errstate(divide="ignore"):
        return np.divide(-1, values)


def add_colour_bar(chart: Chart, scale: ColourScale, chance: float, label: str) -> ScalarMappable:
    palette = mpl.colormaps["viridis"].with_extremes(bad="#d9d9d9")
    norm = Normalize(scale.low, scale.high)
    if scale.by_bits:
        norm = FuncNorm((_negative_inverse, _negative_inverse), scale.low, scale.high)
    colours = ScalarMappable(norm, palette)
    chart.colour_bar = chart.figure.add_subplot()
    bar = chart.figure.colorbar(colours, cax=chart.colour_bar, orientation="horizontal")
    bar.ax.set_title(label)
    bar.locator = FixedLocator(scale.ticks) if scale.by_bits else MaxNLocator(5, steps=[1, 2, 5, 10])
    bar.formatter = StrMethodFormatter("{x:g}")
    bar.minorticks_off()
    bar.ax.axvline(chance, color="white", linewidth=1.5)
    return colours


def _label_panel(panel: Panel, layers: list[int], timeline: Timeline) -> None:
    times = list(timeline.times.values())
    stride = math.ceil(len(times) / MOST_TICKS)
    columns = range((len(times) - 1) % stride, len(times), stride)  # ends at the final checkpoint
    panel.axes.set_xticks(columns, [short_count(times[column]) for column in columns])
    panel.x_label = f"{UNIT_NAMES[timeline.unit]} (not\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}scale)"
    panel.x_column = timeline.unit
    panel.axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True))
    panel.axes.yaxis.set_major_formatter(lambda row, _: str(layers[int(row)]) if 0 <= row < len(layers) else "")
    panel.axes.tick_params(bottom=True)
    panel.axes.grid(False)
