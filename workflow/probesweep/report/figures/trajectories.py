"""The paper's three figures of scores over training, each with a linear or a log x axis."""

import math
from dataclasses import dataclass

from probesweep.layers import LAYER_GROUPS
from probesweep.report.figures.panel import QUARTILES, Panel, over_runs, over_seeds
from probesweep.report.figures.sheet import Sheet
from probesweep.report.figures.style import GROUP_STYLES, Style, series_style
from probesweep.report.figures.view import View
from probesweep.report.figures.x_axes import draw_time_axis
from probesweep.results.curves import ProbeCurves

BY_TASK_CONTROLS = "Controls take their task's colour, and so does a level of chance that is one task's alone."


@dataclass(frozen=True)
class Series:
    name: str
    task: str
    group: str
    style: Style


def last_layer(view: View, curves: ProbeCurves, log: bool) -> Sheet:
    caption = f"A panel per model and a line per task. {BY_TASK_CONTROLS}"
    sheet = _sheet(view, curves, "The last layer over training", caption, log)
    for model in view.over_training(curves.models):
        if "last" in curves.layer_groups(model):
            panel = sheet.add_scores_panel(curves, [model], same_y="all", model=model)
            _draw_panel(panel, curves, model, _by_task(curves, "last"), log, quartiles=False)
    return sheet


def group_medians(view: View, curves: ProbeCurves, log: bool) -> Sheet:
    caption = f"The median over each group's layers, with a line per task. {BY_TASK_CONTROLS}"
    sheet = _sheet(view, curves, "Layer group medians over training", caption, log)
    for model in view.over_training(curves.models):
        sheet.new_row()
        for group in curves.layer_groups(model):
            if group != "last":
                panel = sheet.add_scores_panel(curves, [model, group], same_y="all", model=model)
                _draw_panel(panel, curves, model, _by_task(curves, group), log, quartiles=False)
    return sheet


def group_bands(view: View, curves: ProbeCurves, log: bool) -> Sheet:
    models = view.over_training(curves.models)
    probed = {group for model in models for group in curves.layer_groups(model)}
    groups = [group for group in LAYER_GROUPS if group in probed and group != "embedding"]
    caption = (
        "For each model and task, the median over a group's layers, in a band from their first to their "
        "third quartile. Shuffled labels and untrained weights take their group's colour."
    )
    sheet = _sheet(view, curves, "Layer groups by task over training", caption, log)
    for model in models if set(groups) - {"last"} else ():
        sheet.new_row()
        for task in curves.tasks:
            panel = sheet.add_scores_panel(curves, [model, task], same_y=task, model=model, task=task)
            series = [Series(group, task, group, GROUP_STYLES[group]) for group in groups]
            _draw_panel(panel, curves, model, series, log, quartiles=True)
    return sheet


def _sheet(view: View, curves: ProbeCurves, title: str, caption: str, log: bool) -> Sheet:
    if view.seeds > 1:
        caption += " Each layer is averaged over seeds first. Whiskers span the values that single seeds give."
    if log:
        title += " (log scale)"
        caption += " A checkpoint at 0 is drawn left of the log scale."
    sheet = Sheet(view, title, caption, curves.probe)
    sheet.secondary = log
    return sheet


def _by_task(curves: ProbeCurves, group: str) -> list[Series]:
    return [Series(task, task, group, series_style(index)) for index, task in enumerate(curves.tasks)]


def _draw_panel(
    panel: Panel, curves: ProbeCurves, model: str, series: list[Series], log: bool, quartiles: bool
) -> None:
    draw_time_axis(panel, [curves.timelines[model]], log)
    band = QUARTILES if quartiles else over_runs(panel.view, model)
    whiskers = over_seeds(panel.view, model) if quartiles or not band else None
    for line in series:
        panel.legend.name_series(line.name, line.style)
        keys = {"task": line.task, "layer_group": line.group}
        curve = curves.curve(model, line.task, line.group)
        panel.line(curve["time"], curve.rename(columns={"median": "value"}), line.style, band, whiskers, **keys)
        for control in ("shuffled_labels", "untrained"):
            if len(other := curves.curve(model, line.task, line.group, control)):
                other = other.rename(columns={"median": "value"})
                panel.reference_curve(control, other["time"], other, line.style["color"], **keys)
    colours = {line.task: None if quartiles else line.style["color"] for line in series}
    for task, colour in colours.items():
        panel.reference_level("bag_of_words", curves.bag_of_words.get(task, math.nan), colour, task=task)
    panel.chance(curves.metric, {task: curves.chance[task] for task in colours}, colours)
