"""Figures with a panel for each model: its layers, or its layer groups, over training."""

import itertools
import math
from dataclasses import dataclass

import pandas as pd

from probesweep.layers import LAYER_GROUPS
from probesweep.report.figures.axis_ticks import set_time_axis
from probesweep.report.figures.chart import Chart
from probesweep.report.figures.panel import (
    QUARTILES,
    ErrorRange,
    Panel,
    best_error_range,
    range_over_runs,
    range_over_seeds,
)
from probesweep.report.figures.plot_data import PlotData, along_timeline
from probesweep.report.figures.style import GROUP_STYLES, Style, series_style
from probesweep.results.curves import ProbeCurves, Timeline

BY_TASK_CONTROLS = "Controls have their task's colour, and so does a chance level that belongs to one task only."


@dataclass(frozen=True)
class GroupLine:
    """The curve of one layer group on one task."""

    name: str
    task: str
    group: str
    style: Style


def chosen_layers(data: PlotData, curves: ProbeCurves) -> Chart:
    caption = (
        "A line per layer, as the mean over seeds. The layers that the findings name are among them, "
        "unless `figures.layers` chooses others."
    )
    chart = Chart(data, "Layers over training", caption, curves.probe)
    probed = curves.cells.groupby("model")["layer"]
    models = data.with_several_checkpoints(curves.models)
    chosen = {}
    for model, task in itertools.product(models, curves.tasks):
        named = data.layers_in_findings(model, task, curves.probe)
        chosen[model, task] = data.chosen_layers(probed.get_group(model), named)
    styles = chart.layer_styles([layer for layers in chosen.values() for layer in layers])
    for model in models:
        chart.new_row()
        for task in curves.tasks:
            panel = chart.add_scores_panel(curves, chart.title_of(model, task), y_group=task, model=model, task=task)
            rows = curves.layers(model, task)
            band = best_error_range(data, model, rows)
            own_styles = {layer: styles[layer] for layer in chosen[model, task]}
            draw_layer_curves(panel, rows, curves.timelines[model], own_styles, band)
            panel.task_baselines(curves, task)
    return chart


def draw_layer_curves(
    panel: Panel, rows: pd.DataFrame, timeline: Timeline, styles: dict[int, Style], band: ErrorRange | None
) -> None:
    set_time_axis(panel, [timeline])
    rows = along_timeline(rows, timeline)
    for layer, style in styles.items():
        curve = rows[rows["layer"] == layer]
        panel.line(curve["time"], curve, style, band, layer=layer)


def last_layer(data: PlotData, curves: ProbeCurves, log: bool) -> Chart:
    caption = f"A panel per model and a line per task. {BY_TASK_CONTROLS}"
    chart = _new_chart(data, curves, "The last layer over training", caption, log)
    for model in data.with_several_checkpoints(curves.models):
        if "last" in curves.layer_groups(model):
            panel = chart.add_scores_panel(curves, [data.model_label(model)], y_group="all", model=model)
            _draw_panel(panel, curves, model, _by_task(curves, "last"), log, quartiles=False)
    return chart


def group_medians(data: PlotData, curves: ProbeCurves, log: bool) -> Chart:
    caption = f"The median over each group's layers, with a line per task. {BY_TASK_CONTROLS}"
    chart = _new_chart(data, curves, "Layer group medians over training", caption, log)
    for model in data.with_several_checkpoints(curves.models):
        chart.new_row()
        for group in curves.layer_groups(model):
            if group != "last":
                panel = chart.add_scores_panel(curves, chart.title_of(model, group), y_group="all", model=model)
                _draw_panel(panel, curves, model, _by_task(curves, group), log, quartiles=False)
    return chart


def group_bands(data: PlotData, curves: ProbeCurves, log: bool) -> Chart:
    models = data.with_several_checkpoints(curves.models)
    probed = {group for model in models for group in curves.layer_groups(model)}
    groups = [group for group in LAYER_GROUPS if group in probed and group != "embedding"]
    caption = (
        "For each model and task, the median over a group's layers, in a band from their first to their "
        "third quartile. Shuffled labels and untrained weights take their group's colour."
    )
    chart = _new_chart(data, curves, "Layer groups by task over training", caption, log)
    if not set(groups) - {"last"}:
        return chart
    for model in models:
        chart.new_row()
        for task in curves.tasks:
            panel = chart.add_scores_panel(curves, chart.title_of(model, task), y_group=task, model=model, task=task)
            series = [GroupLine(group, task, group, GROUP_STYLES[group]) for group in groups]
            _draw_panel(panel, curves, model, series, log, quartiles=True)
    return chart


def _new_chart(data: PlotData, curves: ProbeCurves, title: str, caption: str, log: bool) -> Chart:
    if data.seeds > 1:
        caption += " Each layer is averaged over seeds first. Whiskers span the values that single seeds give."
    if log:
        title += " (log scale)"
        caption += " A checkpoint at 0 is drawn left of the log scale."
    chart = Chart(data, title, caption, curves.probe)
    chart.secondary = log
    return chart


def _by_task(curves: ProbeCurves, group: str) -> list[GroupLine]:
    return [GroupLine(task, task, group, series_style(index)) for index, task in enumerate(curves.tasks)]


def _draw_panel(
    panel: Panel, curves: ProbeCurves, model: str, series: list[GroupLine], log: bool, quartiles: bool
) -> None:
    set_time_axis(panel, [curves.timelines[model]], log)
    band = QUARTILES if quartiles else range_over_runs(panel.data, model)
    whiskers = range_over_seeds(panel.data, model) if quartiles or not band else None
    for line in series:
        panel.legend.add_series(line.name, line.style)
        keys = {"task": line.task, "layer_group": line.group}
        curve = curves.curve(model, line.task, line.group)
        panel.line(curve["time"], curve.rename(columns={"median": "value"}), line.style, band, whiskers, **keys)
        for control in ("shuffled_labels", "untrained"):
            other = curves.curve(model, line.task, line.group, control).rename(columns={"median": "value"})
            panel.reference_curve(control, other["time"], other, line.style["color"], **keys)
    colours = {line.task: None if quartiles else line.style["color"] for line in series}
    for task, colour in colours.items():
        panel.reference_level("bag_of_words", curves.bag_of_words.get(task, math.nan), colour, task=task)
    panel.chance(curves.metric, {task: curves.chance[task] for task in colours}, colours)
