"""Figures of a probe's held-out predictions: confusion matrices, and predicted against true values."""

from collections.abc import Iterator

import pandas as pd

from probesweep.report.figures.chart import Chart
from probesweep.report.figures.colour_scale import ColourScale
from probesweep.report.figures.heat_map import add_colour_bar
from probesweep.report.figures.label_maps import draw_named_map
from probesweep.report.figures.panel import Panel
from probesweep.report.figures.plot_data import PlotData
from probesweep.report.figures.style import BLUE, GREY
from probesweep.results.curves import ProbeCurves
from probesweep.results.metrics import R2
from probesweep.results.predictions import confusion_matrix

WHICH_ROWS = (
    "The final checkpoint's best layer, with the first seed, on the task's own test rows or else on all rows. "
    "Each row is predicted by a probe that did not train on it or its group."
)
MOST_POINTS = 5000  # in a panel
INCHES_PER_LABEL = 0.17


def _panels(chart: Chart, curves: ProbeCurves, measure: str, y_label: str) -> Iterator[tuple[Panel, pd.DataFrame]]:
    data = chart.data
    for task in curves.tasks:
        chart.new_row()
        for (model, own_task, probe), rows in data.best_layer_predictions.items():
            if (own_task, probe) == (task, curves.probe):
                layer = rows["layer"].iloc[0]
                title = [data.label(task), f"{data.label(str(model))}, layer {layer}"]
                keys = {"model": model, "task": task, "layer": layer, "checkpoint": rows["checkpoint"].iloc[0]}
                yield chart.add_panel(title, measure, y_label, **keys), rows


def confusion(data: PlotData, curves: ProbeCurves) -> Chart:
    caption = f"Colour is the share of a label's rows, and a number is a count. {WHICH_ROWS}"
    chart = Chart(data, "Confusion matrix", caption, curves.probe)
    if curves.tested_metric is R2 or not data.best_layer_predictions:
        return chart
    colours = add_colour_bar(chart, ColourScale(0, 1, by_bits=False, ticks=[]), 0, "share of the label's rows")
    for panel, rows in _panels(chart, curves, "rows", "label"):
        counts = confusion_matrix(rows, data.labels_of(panel.keys["task"]))
        draw_named_map(panel, counts.div(counts.sum(axis=1), axis=0), colours, counts.map("{:,}".format))
        panel.x_label = "predicted"
        chart.wanted_width = max(chart.wanted_width, INCHES_PER_LABEL * len(counts))
        cells = counts.melt(ignore_index=False)
        panel.record(cells, label=cells.index.to_numpy(), predicted=cells["predicted"].to_numpy())
    return chart


def predicted_values(data: PlotData, curves: ProbeCurves) -> Chart:
    caption = f"{WHICH_ROWS} Exact predictions would lie on the line. A panel has at most {MOST_POINTS:,} of the rows."
    chart = Chart(data, "Predicted against true values", caption, curves.probe)
    if curves.tested_metric is not R2:
        return chart
    for panel, rows in _panels(chart, curves, "predicted_value", "predicted value"):
        rows = rows.sample(min(len(rows), MOST_POINTS), random_state=0).sort_values("row")
        panel.axes.plot(rows["value"], rows["predicted_value"], ".", color=BLUE, alpha=0.3, markeredgewidth=0)
        ends = [rows["value"].min(), rows["value"].max()]
        panel.axes.plot(ends, ends, color=GREY, linewidth=1)
        panel.x_label = "true value"
        columns = {"row": rows["row"].to_numpy(), "true_value": rows["value"].to_numpy()}
        panel.record(rows.assign(value=rows["predicted_value"]), **columns)
    return chart
