"""The order in which each model learns the tasks."""

import pandas as pd

from probesweep.report.figures.dots import Dots, draw_dots
from probesweep.report.figures.panel import INTERVAL, Panel
from probesweep.report.figures.sheet import Sheet
from probesweep.report.figures.style import BLUE, Style
from probesweep.report.figures.view import View
from probesweep.report.figures.x_axes import draw_time_axis
from probesweep.results.acquisition import acquisition_order, subject_onsets
from probesweep.results.curves import ProbeCurves

ONSET: Style = {"color": BLUE, "marker": "o", "linestyle": "none"}


def acquisition(view: View, curves: ProbeCurves) -> Sheet:
    caption = (
        "The onset of each task in the layer that rises highest, earliest at the top. "
        "An onset is only as fine as the checkpoints are."
    )
    sheet = Sheet(view, "Order of acquisition", caption, curves.probe)
    order, tested = (
        table[(table["probe"] == curves.probe) & table["task"].isin(curves.tasks)]
        for table in (acquisition_order(view.results), subject_onsets(view.results))
    )
    lines = {name: line for name, line in view.unpooled_timelines().items() if line.unit != "position"}
    subjects = [name for name, line in lines.items() if len(line.times) > 1 and (tested["subject"] == name).any()]
    for subject in subjects if order["subject"].isin(subjects).any() else ():
        onset = f"onset_{lines[subject].unit}"
        panel = sheet.add_panel([subject], onset, "", model=subject)
        draw_time_axis(panel, [lines[subject]])
        columns = {onset: "value", f"{onset}_low": "low", f"{onset}_high": "high"}
        tasks = list(tested.loc[tested["subject"] == subject, "task"].unique())
        _draw_panel(panel, order[order["subject"] == subject].rename(columns=columns), tasks)
    return sheet


def _draw_panel(panel: Panel, onsets: pd.DataFrame, tasks: list[str]) -> None:
    learnt = list(onsets["task"])
    panel.legend.name_series("onset", ONSET)
    draw_dots(panel, list(dict.fromkeys([*learnt, *tasks])), [Dots(onsets, ONSET, INTERVAL, {})], {})
    for place, layer in enumerate(onsets["layer"]):
        panel.y_names[place] += f" (layer\N{NO-BREAK SPACE}{layer})"
    across = panel.axes.get_yaxis_transform()
    for place in range(len(learnt), len(tasks)):
        panel.axes.text(0.5, place, "no onset", transform=across, ha="center", va="center", color="#5c5c5c", size=7)
