"""Bar charts: models side by side on each task, and the labels of each task."""

import math

import numpy as np
import pandas as pd
from matplotlib.patches import Patch

from probesweep.report.figures.layers import uncertainty
from probesweep.report.figures.panel import Panel, Spread
from probesweep.report.figures.profile import has_several_layers
from probesweep.report.figures.sheet import Sheet
from probesweep.report.figures.style import BLUE, INK, Style, series_style
from probesweep.report.figures.view import View
from probesweep.results.comparison import comparison_table
from probesweep.results.curves import ProbeCurves

CLUSTER_WIDTH = 0.8
MOST_COUNTS_WRITTEN = 3
OVER_FOLDS = Spread("fold_sd", "standard deviation over folds", "low", "high")


def comparison_bars(view: View) -> Sheet:
    caption = (
        "A panel per head and a bar per model, at its last checkpoint and deepest probed layer. "
        "Whiskers reach one standard deviation over folds each way."
    )
    sheet = Sheet(view, "Cross-validated comparison", caption, section="Comparison")
    table = comparison_table(view.scores, view.pooled(view.results.folds))
    models, tasks = list(table["model"].unique()), list(table["task"].unique())
    for curves in view.probes:
        if len(rows := table[table["probe"] == curves.probe]):
            mean, spread = rows[curves.metric], rows[f"{curves.metric}_fold_sd"]
            rows = rows.assign(value=mean, low=mean - spread, high=mean + spread)
            panel = sheet.add_scores_panel(curves, [curves.probe], same_y="all", probe=curves.probe)
            _draw_bars(sheet, panel, curves, rows, models, tasks, dict.fromkeys(models, OVER_FOLDS))
    return sheet


def single_layer_bars(view: View, curves: ProbeCurves) -> Sheet:
    """What takes the place of the layer profile when each model has one probed layer."""
    caption = "A bar per model, for its one probed layer at its final checkpoint, as the mean over seeds."
    sheet = Sheet(view, "Final scores", caption, curves.probe)
    if curves.makes_code and not has_several_layers(curves):
        rows = pd.concat([curves.final_layers(model, task) for model in curves.models for task in curves.tasks])
        spreads = {model: uncertainty(view, model, rows) for model in curves.models}
        _draw_bars(sheet, sheet.add_scores_panel(curves, []), curves, rows, curves.models, curves.tasks, spreads)
    return sheet


def _draw_bars(
    sheet: Sheet,
    panel: Panel,
    curves: ProbeCurves,
    rows: pd.DataFrame,
    models: list[str],
    tasks: list[str],
    spreads: dict[str, Spread | None],
) -> None:
    """Draw each row's `value` with its spread and its references."""
    axes, width = panel.axes, CLUSTER_WIDTH / len(models)
    sheet.wanted_width = len(tasks) * max(0.7, 0.3 * len(models))

    def draw_reference(reference: str, level: float, centre: float, span: float, **keys: str) -> None:
        if not math.isnan(level):
            style: Style = panel.reference_style(reference) | {"alpha": 1}
            style["zorder"] += 1  # in front of the bars
            axes.plot([centre - span / 2, centre + span / 2], [level, level], **style)
            panel.record(pd.DataFrame({"value": [level]}), control=reference, **keys)

    for index, model in enumerate(models):
        own, colour, spread = rows[rows["model"] == model], series_style(index)["color"], spreads[model]
        places = np.array([tasks.index(task) for task in own["task"]]) + (index + 0.5) * width - CLUSTER_WIDTH / 2
        axes.bar(places, own["value"].to_numpy(), width, color=colour)
        panel.legend.series.setdefault(model, (panel.view.label(model), Patch(color=colour)))
        panel.record(own, [spread], model=model, task=own["task"].to_numpy(), layer=own["layer"].to_numpy())
        if spread:
            panel.whiskers(places, own, spread, INK)
        for place, task, layer in zip(places, own["task"], own["layer"], strict=True):
            for control in ("control_task", "shuffled_labels", "untrained"):
                other = curves.final_layers(model, task, control)
                level = other["value"][other["layer"] == layer].mean()
                draw_reference(control, level, place, width, model=model, task=task)
    for index, task in enumerate(tasks):
        draw_reference("bag_of_words", curves.bag_of_words.get(task, math.nan), index, 0.9, task=task)
        draw_reference("chance", curves.chance.get(task, math.nan), index, 0.9, task=task)
    _name_bars(panel, "task", tasks)


def label_distribution(view: View) -> Sheet:
    caption = "The rows of each label. The more uneven they are, the higher chance lies."
    sheet = Sheet(view, "Labels of each task", caption, section="Tasks")
    tasks = {str(task): rows for task, rows in view.chosen(view.results.labels).groupby("task", sort=False)}
    balanced = all(rows["rows"].nunique() == 1 for rows in tasks.values())
    if balanced and all(curves.makes_code for curves in view.probes):
        return sheet
    for task, rows in tasks.items():
        panel, counts = sheet.add_panel([task], "rows", "rows", task=task), rows["rows"].to_numpy(dtype=int)
        bars = panel.axes.bar(np.arange(len(counts)), counts, color=BLUE, linewidth=0)
        if len(counts) <= MOST_COUNTS_WRITTEN:
            panel.axes.bar_label(bars, [f"{count:,}" for count in counts], size=7)
        panel.axes.margins(y=0.15)
        panel.record(pd.DataFrame({"value": counts}), label=rows["label"].to_numpy())
        _name_bars(panel, "label", [label[:60] for label in rows["label"]])
    return sheet


def _name_bars(panel: Panel, what: str, names: list[str]) -> None:
    panel.ticks = {place: panel.view.label(name) for place, name in enumerate(names)}
    panel.x_label, panel.ticks_are_names = what, True
    panel.axes.set_xlim(-0.55, len(names) - 0.45)
    panel.axes.xaxis.grid(False)
