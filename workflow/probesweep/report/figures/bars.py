"""Bar charts: models side by side on each task, and the labels of each task."""

import math

import numpy as np
import pandas as pd
from matplotlib.patches import Patch

from probesweep.report.figures.chart import Chart
from probesweep.report.figures.final_checkpoint import has_several_layers
from probesweep.report.figures.panel import ErrorRange, Panel, best_error_range
from probesweep.report.figures.plot_data import PlotData
from probesweep.report.figures.style import BLUE, INK, Style, series_style
from probesweep.results.curves import ProbeCurves
from probesweep.results.metrics import F1_WEIGHTED
from probesweep.results.summary import comparison_table

CLUSTER_WIDTH = 0.8
MOST_COUNTS_WRITTEN = 3
LONGEST_LABEL = 60
OVER_FOLDS = ErrorRange("fold_sd", "standard deviation over folds", "low", "high")


def comparison_bars(data: PlotData) -> Chart:
    caption = (
        "A panel per probe and a bar per model, at its last checkpoint and deepest probed layer. "
        "Whiskers show ± one standard deviation over folds."
    )
    chart = Chart(data, "Cross-validated comparison", caption, section="Comparison")
    table = comparison_table(data.scores, data.pooled(data.results.folds))
    models = list(table["model"].unique())
    tasks = list(table["task"].unique())
    for curves in data.probes:
        rows = table[(table["probe"] == curves.probe) & table["task"].isin(curves.tasks)]
        if len(rows):
            mean = rows[curves.metric.name]
            deviation = rows[f"{curves.metric.name}_fold_sd"]
            rows = rows.assign(value=mean, low=mean - deviation, high=mean + deviation)
            panel = chart.add_scores_panel(curves, [data.label(curves.probe)], y_group="all", probe=curves.probe)
            _draw_bars(chart, panel, curves, rows, models, tasks, dict.fromkeys(models, OVER_FOLDS))
    return chart


def single_layer_bars(data: PlotData, curves: ProbeCurves) -> Chart:
    """This figure replaces the layer profile when each model has one probed layer."""
    caption = "A bar per model, for its one probed layer at its final checkpoint, as the mean over seeds."
    chart = Chart(data, "Final scores", caption, curves.probe)
    # Cross-validated probes have the figure above.
    if curves.tested_metric is not F1_WEIGHTED and not has_several_layers(curves):
        chart.caution_of_widths(curves.cells)
        rows = pd.concat([curves.final_layers(model, task) for model in curves.models for task in curves.tasks])
        errors = {model: best_error_range(data, model, rows) for model in curves.models}
        _draw_bars(chart, chart.add_scores_panel(curves, []), curves, rows, curves.models, curves.tasks, errors)
    return chart


def _draw_bars(
    chart: Chart,
    panel: Panel,
    curves: ProbeCurves,
    rows: pd.DataFrame,
    models: list[str],
    tasks: list[str],
    errors: dict[str, ErrorRange | None],
) -> None:
    """Draw each row's `value` as a bar, with its whiskers, its controls and chance."""
    axes = panel.axes
    width = CLUSTER_WIDTH / len(models)
    chart.wanted_width = len(tasks) * max(0.7, 0.3 * len(models))

    def draw_reference(reference: str, level: float, centre: float, span: float, **keys: str) -> None:
        if not math.isnan(level):
            style: Style = panel.reference_style(reference) | {"alpha": 1}
            style["zorder"] += 1  # in front of the bars
            axes.plot([centre - span / 2, centre + span / 2], [level, level], **style)
            panel.record(pd.DataFrame({"value": [level]}), control=reference, **keys)

    for index, model in enumerate(models):
        own = rows[rows["model"] == model]
        colour = series_style(index)["color"]
        error = errors[model]
        places = np.array([tasks.index(task) for task in own["task"]]) + (index + 0.5) * width - CLUSTER_WIDTH / 2
        axes.bar(places, own["value"].to_numpy(), width, color=colour)
        panel.legend.series.setdefault(model, (panel.data.model_label(model), Patch(color=colour)))
        panel.record(own, [error], model=model, task=own["task"].to_numpy(), layer=own["layer"].to_numpy())
        if error:
            panel.whiskers(places, own, error, INK)
        for place, task, layer in zip(places, own["task"], own["layer"], strict=True):
            for control in ("control_task", "shuffled_labels", "untrained"):
                other = curves.final_layers(model, task, control)
                level = other["value"][other["layer"] == layer].mean()
                draw_reference(control, level, place, width, model=model, task=task)
    for index, task in enumerate(tasks):
        draw_reference("bag_of_words", curves.bag_of_words.get(task, math.nan), index, 0.9, task=task)
        draw_reference("chance", curves.chance.get(task, math.nan), index, 0.9, task=task)
    _name_bars(panel, "task", [panel.data.label(task) for task in tasks])


def label_distribution(data: PlotData) -> Chart:
    caption = "The number of rows with each label. The more imbalanced the labels are, the higher the chance level is."
    chart = Chart(data, "Labels of each task", caption, section="Tasks")
    labels = data.chosen(data.results.labels).dropna(subset="label")
    tasks = {str(task): rows for task, rows in labels.groupby("task", sort=False)}
    balanced = all(rows["rows"].nunique() == 1 for rows in tasks.values())
    if balanced and all(curves.tested_metric is not F1_WEIGHTED for curves in data.probes):
        return chart
    for task, rows in tasks.items():
        panel = chart.add_panel([data.label(task)], "rows", "rows", task=task)
        counts = rows["rows"].to_numpy(dtype=int)
        bars = panel.axes.bar(np.arange(len(counts)), counts, color=BLUE, linewidth=0)
        if len(counts) <= MOST_COUNTS_WRITTEN:
            panel.axes.bar_label(bars, [f"{count:,}" for count in counts], size=7)
        panel.axes.margins(y=0.15)
        panel.record(pd.DataFrame({"value": counts}), label=rows["label"].to_numpy())
        _name_bars(panel, "label", [shortened(data.label(label)) for label in rows["label"]])
    return chart


def shortened(label: str) -> str:
    """A class can be a whole sentence. Its middle is left out, since similar names usually differ at an end."""
    half = LONGEST_LABEL // 2
    return label if len(label) <= LONGEST_LABEL else f"{label[:half]}\N{HORIZONTAL ELLIPSIS}{label[-half:]}"


def _name_bars(panel: Panel, x_label: str, names: list[str]) -> None:
    panel.x_names = names
    panel.x_label = x_label
    panel.axes.set_xlim(-0.55, len(names) - 0.45)
    panel.axes.xaxis.grid(False)
