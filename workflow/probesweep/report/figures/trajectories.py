"""The paper's three figures of scores over training, each with a linear and a log x axis."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray

from probesweep.layers import LAYER_GROUPS
from probesweep.report.figures.marks import draw_level, draw_reference_curve, draw_seed_range, keep_least_range
from probesweep.report.figures.sheet import Sheet
from probesweep.report.figures.style import GREY, GROUP_STYLES, Style, series_style
from probesweep.report.figures.time_axis import draw_time_axis
from probesweep.results.curves import ProbeCurves
from probesweep.results.metrics import METRIC_NAMES

MOST_MARKERS = 14
SAME_CHANCE = 0.02  # relative
BY_TASK_CONTROLS = "Controls take their task's colour."


@dataclass(frozen=True)
class Series:
    label: str
    task: str
    group: str
    style: Style


def trajectories(curves: ProbeCurves) -> Iterator[Sheet]:
    if all(len(curves.timelines[model].times) == 1 for model in curves.models):
        return
    for draw in (_last_layer, _group_medians, _group_bands):
        for log in (False, True):
            yield from draw(curves, log)


def _sheet(curves: ProbeCurves, kind: str, title: str, caption: str, log: bool) -> Sheet:
    if curves.seeds > 1:
        caption += " Each layer is averaged over seeds first. Whiskers span the values that single seeds give."
    if log:
        kind, title = f"{kind}_log", f"{title} (log scale)"
        caption += " A checkpoint at 0 is drawn left of the log scale."
    return Sheet(kind, title, caption, METRIC_NAMES[curves.metric], curves.probe, secondary=log)


def _by_task(curves: ProbeCurves, group: str) -> list[Series]:
    return [Series(task, task, group, series_style(index)) for index, task in enumerate(curves.tasks)]


def _last_layer(curves: ProbeCurves, log: bool) -> Iterator[Sheet]:
    models = [model for model in curves.models if "last" in curves.layer_groups(model)]
    if not models:
        return
    caption = f"A panel per model and a line per task. {BY_TASK_CONTROLS}"
    sheet = _sheet(curves, "last_layer", "The last layer over training", caption, log)
    for axes, model in zip(sheet.add_row(models, ["all"] * len(models)), models, strict=True):
        _draw_panel(sheet, axes, curves, model, _by_task(curves, "last"), log, bands=False)
    yield sheet


def _group_medians(curves: ProbeCurves, log: bool) -> Iterator[Sheet]:
    groups = {model: [g for g in curves.layer_groups(model) if g != "last"] for model in curves.models}
    if not any(groups.values()):
        return
    caption = f"The median over each group's layers, with a line per task. {BY_TASK_CONTROLS}"
    sheet = _sheet(curves, "group_medians", "Layer group medians over training", caption, log)
    for model, names in groups.items():
        panels = sheet.add_row([f"{model}\n{group}" for group in names], ["all"] * len(names)) if names else []
        for axes, group in zip(panels, names, strict=True):
            _draw_panel(sheet, axes, curves, model, _by_task(curves, group), log, bands=False)
    yield sheet


def _group_bands(curves: ProbeCurves, log: bool) -> Iterator[Sheet]:
    probed = {group for model in curves.models for group in curves.layer_groups(model)}
    groups = [group for group in LAYER_GROUPS if group in probed and group != "embedding"]
    if not set(groups) - {"last"}:
        return
    caption = (
        "For each model and task, the median over a group's layers, in a band from their first to their "
        "third quartile. Shuffled labels and untrained weights take their group's colour."
    )
    sheet = _sheet(curves, "group_bands", "Layer groups by task over training", caption, log)
    for model in curves.models:
        panels = sheet.add_row([f"{model}\n{task}" for task in curves.tasks], curves.tasks)
        for axes, task in zip(panels, curves.tasks, strict=True):
            series = [Series(group, task, group, GROUP_STYLES[group]) for group in groups]
            _draw_panel(sheet, axes, curves, model, series, log, bands=True)
    yield sheet


def _draw_panel(
    sheet: Sheet, axes: Axes, curves: ProbeCurves, model: str, series: list[Series], log: bool, bands: bool
) -> None:
    timeline = curves.timelines[model]
    draw_time_axis(axes, timeline, log)
    for index, line in enumerate(series):
        sheet.explain(line.label, Line2D([], [], **line.style), is_series=True)
        curve, colour = curves.curve(model, line.task, line.group), line.style["color"]
        if curve.empty:
            continue
        x = curve["time"].to_numpy(dtype=float)
        if len(timeline.times) == 1:
            x = np.array([1.4 * (index + 0.5) / len(series) - 0.7])  # side by side
        marked = _spaced_points(axes, x)
        axes.plot(x, curve["median"].to_numpy(), markevery=marked, linewidth=1.4, zorder=2.5, **line.style)
        if bands and curve["layers_counted"].max() > 1:
            q1, q3 = curve["q1"].to_numpy(), curve["q3"].to_numpy()
            if len(timeline.times) == 1:
                axes.fill_between(x + np.array([-0.1, 0.1]), q1[0], q3[0], color=colour, alpha=0.22, linewidth=0)
            else:
                axes.fill_between(x, q1, q3, color=colour, alpha=0.22, linewidth=0)
            sheet.explain("quartiles over layers", Patch(color=GREY, alpha=0.35, linewidth=0))
        low, high = (curve[end].to_numpy()[marked] for end in ("seed_low", "seed_high"))
        draw_seed_range(sheet, axes, x[marked], low, high, colour, curves.seeds)
        for control in ("shuffled_labels", "untrained"):
            other = curves.curve(model, line.task, line.group, control)
            draw_reference_curve(sheet, axes, control, other["time"], other["median"], colour)
    _draw_task_levels(sheet, axes, curves, {line.task: None if bands else line.style["color"] for line in series})


def _draw_task_levels(sheet: Sheet, axes: Axes, curves: ProbeCurves, colours: Style) -> None:
    for task, colour in colours.items():
        draw_level(sheet, axes, "bag_of_words", curves.bag_of_words.get(task, math.nan), colour)
    chances = np.array([curves.chance[task] for task in colours])
    keep_least_range(axes, curves.metric, chances.min())
    if np.ptp(chances) <= SAME_CHANCE * chances.min():
        draw_level(sheet, axes, "chance", float(chances.mean()))
    else:
        for task, colour in colours.items():
            draw_level(sheet, axes, "chance", curves.chance[task], colour)


def _spaced_points(axes: Axes, x: NDArray[np.float64]) -> list[int]:
    """The points that get a marker and whiskers: all of a few, or some evenly spread on the page."""
    if len(x) <= MOST_MARKERS:
        return list(range(len(x)))
    on_page = axes.xaxis.get_transform().transform(x).ravel()
    targets = np.linspace(on_page[0], on_page[-1], MOST_MARKERS // 2 + 1)
    return sorted({int(np.abs(on_page - target).argmin()) for target in targets})
