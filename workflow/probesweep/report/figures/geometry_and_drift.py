"""Figures of the vectors' geometry, and of their drift over training."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from probesweep.report.figures.axis_ticks import set_layer_axis
from probesweep.report.figures.chart import Chart
from probesweep.report.figures.over_training import draw_layer_curves
from probesweep.report.figures.panel import Panel, range_over_runs
from probesweep.report.figures.plot_data import PlotData, mean_over_runs

SECTION = "Geometry and drift"
GEOMETRY = {"offset": "offset", "effective_rank": "effective rank", "mean_cosine": "mean cosine"}
DRIFT = {
    "cka_previous": "CKA to previous",
    "cka_final": "CKA to final",
    "angle_previous": "turn from previous (°)",
    "angle_final": "turn from final (°)",
}
GEOMETRY_CAPTION = (
    "The offset is the length of the mean vector, divided by the spread around it. Where it is large, a probe that "
    "does not centre its vectors can fail to train. The effective rank counts the directions that the vectors use."
)
DRIFT_CAPTION = (
    "Linear CKA is 1 where the vectors are the same up to rotation and scale. It is estimated without bias, so "
    "unrelated vectors give about 0, and can give slightly less. The turn is the mean principal "
    "angle between the ridge probe's subspaces. A comparison with the previous checkpoint also depends on how "
    "much training lies between the two checkpoints."
)


def geometry_profile(data: PlotData) -> Chart:
    caption = f"Each layer at each model's final checkpoint. {GEOMETRY_CAPTION}"
    chart = Chart(data, "Geometry over layers", caption, section=SECTION)
    table = data.at_final_checkpoints(data.pooled(data.results.geometry)).sort_values("layer", kind="stable")
    styles = chart.model_styles(list(table["model"].unique()))
    for task, rows in table.groupby("task", sort=False):
        for measure, panel in _add_stack(chart, GEOMETRY, [data.label(str(task))], task=task).items():
            set_layer_axis(panel, rows["layer"].unique())
            means = mean_over_runs(rows, measure)
            for model, style in styles.items():
                curve = means[means["model"] == model]
                panel.line(curve["layer"], curve, style, range_over_runs(data, model), model=model)
    return chart


def geometry(data: PlotData, model: str) -> Chart:
    chart = Chart(data, "Geometry over training", GEOMETRY_CAPTION, section=SECTION)
    return _over_training(chart, data.results.geometry, GEOMETRY, model)


def drift(data: PlotData, model: str) -> Chart:
    chart = Chart(data, "Drift over training", DRIFT_CAPTION, section=SECTION)
    return _over_training(chart, data.results.drift, DRIFT, model)


def _over_training(chart: Chart, table: pd.DataFrame, measures: Mapping[str, str], model: str) -> Chart:
    data = chart.data
    table = data.pooled(table)
    table = table[table["model"] == model]
    measures = {measure: label for measure, label in measures.items() if table[measure].notna().any()}
    styles = chart.layer_styles(data.chosen_layers(table["layer"]))
    for task, rows in table.groupby("task", sort=False):
        title = chart.title_of(model, str(task))
        for measure, panel in _add_stack(chart, measures, title, model=model, task=task).items():
            draw_layer_curves(
                panel, mean_over_runs(rows, measure), data.timelines[model], styles, range_over_runs(data, model)
            )
    return chart


def _add_stack(chart: Chart, measures: Mapping[str, str], title: list[str], **keys: Any) -> dict[str, Panel]:
    """A panel for each measure, one above the other."""
    panels: dict[str, Panel] = {}
    for measure, label in measures.items():
        y_label = chart.data.label(measure, label)
        panels[measure] = chart.add_panel(title, measure, y_label, y_group=measure, below=bool(panels), **keys)
    return panels
