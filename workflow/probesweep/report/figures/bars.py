"""Bar charts: models side by side on each task, and the labels of each task."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from probesweep.report.figures.marks import draw_seed_range, draw_whiskers, reference_style
from probesweep.report.figures.profile import has_several_layers
from probesweep.report.figures.sheet import CHARACTER, Sheet, name_ticks
from probesweep.report.figures.style import BLUE, INK, Style, series_style
from probesweep.results.comparison import comparison_table
from probesweep.results.curves import ProbeCurves
from probesweep.results.folder import ResultsFolder
from probesweep.results.metrics import METRIC_NAMES

CLUSTER_WIDTH = 0.8
MOST_LABEL_TICKS = 6


def comparison_bars(results: ResultsFolder, probes: list[ProbeCurves]) -> Iterator[Sheet]:
    table = comparison_table(results.scores, results.folds)
    heads = [curves for curves in probes if (table["probe"] == curves.probe).any()]
    if not heads:
        return
    metric = heads[0].metric
    caption = (
        "A panel per head and a bar per model, at its last checkpoint and deepest probed layer. "
        "Whiskers reach one standard deviation over folds each way."
    )
    sheet = Sheet("comparison", "Cross-validated comparison", caption, METRIC_NAMES[metric], section="Comparison")
    models, tasks = list(table["model"].unique()), list(table["task"].unique())
    sheet.panel_width = _panel_width(models, tasks)
    for curves in heads:
        (axes,) = sheet.add_row([curves.probe], ["all"])
        rows = table[table["probe"] == curves.probe]
        x = _draw_bars(sheet, axes, curves, rows.assign(value=rows[metric]), models, tasks)
        mean, spread = rows[metric], rows[f"{metric}_fold_sd"]
        draw_whiskers(sheet, axes, x, mean - spread, mean + spread, INK, "standard deviation over folds")
    yield sheet


def single_layer_bars(curves: ProbeCurves) -> Iterator[Sheet]:
    """What takes the place of the layer profile when each model has one probed layer."""
    if curves.kind == "cv" or has_several_layers(curves):
        return
    caption = "A bar per model, for its one probed layer at its final checkpoint, as the mean over seeds."
    sheet = Sheet("final_scores", "Final scores", caption, METRIC_NAMES[curves.metric], curves.probe)
    sheet.panel_width = _panel_width(curves.models, curves.tasks)
    (axes,) = sheet.add_row([""])
    rows = pd.concat([curves.final_layers(model, task) for model in curves.models for task in curves.tasks])
    x = _draw_bars(sheet, axes, curves, rows, curves.models, curves.tasks)
    draw_seed_range(sheet, axes, x, rows["seed_low"], rows["seed_high"], INK, curves.seeds)
    yield sheet


def _panel_width(models: list[str], tasks: list[str]) -> float:
    return max(6.0, len(tasks) * max(1.0, 0.35 * len(models)))


def _draw_bars(
    sheet: Sheet, axes: Axes, curves: ProbeCurves, rows: pd.DataFrame, models: list[str], tasks: list[str]
) -> list[float]:
    """Draw each row's `value` with its references, and return where the bars stand."""
    width = CLUSTER_WIDTH / len(models)
    colours = {model: series_style(index)["color"] for index, model in enumerate(models)}
    for model, colour in colours.items():
        sheet.explain(model, Patch(color=colour), is_series=True)

    def draw_reference(reference: str, level: float, centre: float, span: float) -> None:
        if not math.isnan(level):
            style: Style = reference_style(sheet, reference) | {"alpha": 1}
            style["zorder"] += 1  # in front of the bars
            axes.plot([centre - span / 2, centre + span / 2], [level, level], **style)

    places = []
    for row in rows.to_dict("records"):
        model, task = row["model"], row["task"]
        places.append(tasks.index(task) + (models.index(model) + 0.5) * width - CLUSTER_WIDTH / 2)
        for control in ("shuffled_labels", "untrained"):
            other = curves.final_layers(model, task, control)
            draw_reference(control, other["value"][other["layer"] == row["layer"]].mean(), places[-1], width)
    axes.bar(places, rows["value"].to_numpy(), width, color=[colours[model] for model in rows["model"]])
    for index, task in enumerate(tasks):
        draw_reference("bag_of_words", curves.bag_of_words.get(task, math.nan), index, 0.9)
        draw_reference("chance", curves.chance.get(task, math.nan), index, 0.9)
    name_ticks(axes, range(len(tasks)), tasks, width=int(sheet.panel_width / len(tasks) / CHARACTER))
    axes.set_xlim(-0.55, len(tasks) - 0.45)
    axes.xaxis.grid(False)
    axes.set_xlabel("task")
    return places


def label_distribution(results: ResultsFolder) -> Iterator[Sheet]:
    tasks = {str(task): rows for task, rows in results.labels.groupby("task", sort=False)}
    balanced = all(rows["rows"].nunique() == 1 for rows in tasks.values())
    if not tasks or (balanced and not (results.scores["probe_kind"] == "cv").any()):
        return
    caption = "The rows of each label. The more uneven they are, the higher chance lies."
    sheet = Sheet("label_distribution", "Labels of each task", caption, "rows", section="Tasks")
    for axes, rows in zip(sheet.add_row(list(tasks)), tasks.values(), strict=True):
        counts = rows["rows"].to_numpy(dtype=int)
        bars = axes.bar(np.arange(len(counts)), counts, color=BLUE, linewidth=0)
        shown = range(0, len(counts), math.ceil(len(counts) / MOST_LABEL_TICKS))
        name_ticks(axes, shown, [rows["label"].iloc[index][:60] for index in shown], width=32 // len(shown))
        if len(counts) <= MOST_LABEL_TICKS:
            axes.bar_label(bars, [f"{count:,}" for count in counts], size=8)
        axes.margins(y=0.12)
        axes.xaxis.grid(False)
        axes.set_xlabel("label" if len(shown) == len(counts) else f"label ({len(shown)} of {len(counts)} named)")
    yield sheet
