"""The score of each layer at the final checkpoint."""

import math
from collections.abc import Iterator

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from probesweep.report.figures.marks import draw_level, draw_reference_curve, draw_seed_range, keep_least_range
from probesweep.report.figures.sheet import Sheet
from probesweep.report.figures.style import BLUE, RED, Style
from probesweep.results.curves import ProbeCurves
from probesweep.results.metrics import METRIC_NAMES

TRAINED: Style = {"color": BLUE, "marker": "o"}
FAILED: Style = {"color": RED, "marker": "x", "markersize": 7, "linestyle": "none", "zorder": 4}


def has_several_layers(curves: ProbeCurves) -> bool:
    return bool((curves.cells.groupby("model")["layer"].nunique() > 1).any())


def final_panel_title(curves: ProbeCurves, model: str, task: str) -> str:
    return f"{model}, {curves.final_checkpoint(model, task) or 'unfinished'}\n{task}"


def layer_profile(curves: ProbeCurves) -> Iterator[Sheet]:
    if not has_several_layers(curves):
        return
    caption = (
        "Each layer at the model's final checkpoint, as the mean over seeds. Layer 0 is the embedding layer. "
        "A cross marks a layer where the probe did not beat the label frequencies, with one seed or more."
    )
    sheet = Sheet("layer_profile", "Profile over layers", caption, METRIC_NAMES[curves.metric], curves.probe)
    for model in curves.models:
        panels = sheet.add_row([final_panel_title(curves, model, task) for task in curves.tasks], curves.tasks)
        for axes, task in zip(panels, curves.tasks, strict=True):
            _draw_panel(sheet, axes, curves, model, task)
    yield sheet


def _draw_panel(sheet: Sheet, axes: Axes, curves: ProbeCurves, model: str, task: str) -> None:
    layers = curves.final_layers(model, task)
    x, y, failed = (
        layers["layer"].to_numpy(dtype=float),
        layers["value"].to_numpy(),
        layers["failed"].to_numpy(),
    )
    axes.plot(x, y, **TRAINED)
    sheet.explain("final checkpoint", Line2D([], [], **TRAINED), is_series=True)
    draw_seed_range(sheet, axes, x, layers["seed_low"], layers["seed_high"], BLUE, curves.seeds)
    if failed.any():
        axes.plot(x[failed], y[failed], **FAILED)
        sheet.explain("probe did not learn", Line2D([], [], **FAILED))
    for control in ("shuffled_labels", "untrained"):
        other = curves.final_layers(model, task, control)
        draw_reference_curve(sheet, axes, control, other["layer"], other["value"])
    draw_level(sheet, axes, "bag_of_words", curves.bag_of_words.get(task, math.nan))
    draw_level(sheet, axes, "chance", curves.chance[task])
    keep_least_range(axes, curves.metric, curves.chance[task])
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 4, 5, 10], min_n_ticks=1))
    axes.set_xlabel("layer")
