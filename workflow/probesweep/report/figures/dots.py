"""Dot charts, with a row per task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from probesweep.report.figures.panel import Panel, Spread, floats
from probesweep.report.figures.style import Style

CLUSTER_HEIGHT = 0.7
UNJOINED: Style = {"linestyle": "none", "zorder": 4}


@dataclass(frozen=True)
class Dots:
    rows: pd.DataFrame  # with `task` and `value`
    style: Style
    spread: Spread | None
    keys: Mapping[str, object]


def draw_dots(panel: Panel, tasks: Sequence[str], series: Sequence[Dots], chance: Mapping[str, float]) -> None:
    panel.y_names = [panel.view.label(task) for task in tasks]
    panel.axes.yaxis.grid(False)
    places = {task: place for place, task in enumerate(tasks)}
    for index, dots in enumerate(series):
        rows = dots.rows[dots.rows["task"].isin(tasks)]
        y = floats(rows["task"].map(places)) + CLUSTER_HEIGHT * ((index + 0.5) / len(series) - 0.5)
        panel.axes.plot(floats(rows["value"]), y, **dots.style | UNJOINED)
        if dots.spread:
            panel.whiskers(y, rows, dots.spread, dots.style["color"], flat=True)
        columns = {column: rows[column].to_numpy() for column in ("task", "layer") if column in rows}
        panel.record(rows, [dots.spread], **dots.keys, **columns)
    if chance:
        levels = [chance[task] for task in tasks]
        ends = (np.arange(len(tasks))[:, None] + [-0.4, 0.4, np.nan]).ravel()
        panel.axes.plot(np.repeat(levels, 3), ends, **panel.reference_style("chance"))
        panel.record(pd.DataFrame({"value": levels}), control="chance", task=list(tasks))
