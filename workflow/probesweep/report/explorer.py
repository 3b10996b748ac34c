"""The data and scripts of the report's interactive explorer."""

import base64
import hashlib
import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np
import pandas as pd
from plotly.offline import get_plotlyjs

from probesweep.report.figures.axis_ticks import UNIT_NAMES, uses_log_scale
from probesweep.report.figures.panel import best_error_range, floats
from probesweep.report.figures.plot_data import PlotData
from probesweep.results.curves import ProbeCurves
from probesweep.results.metrics import PLOTTED_METRICS

DECIMALS = 3


@dataclass(frozen=True)
class Explorer:
    data: str  # JSON
    scripts: list[str]

    @property
    def script_hashes(self) -> str:
        """For the page's content security policy, which blocks every other script."""
        digests = (hashlib.sha256(script.encode()).digest() for script in self.scripts)
        return " ".join(f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests)


def explorer(data: PlotData) -> Explorer | None:
    # The runs of a family are also offered one by one, each with its own intervals.
    selections = [data]
    for runs in data.families.runs.values():
        selections += [PlotData(data.results, data.options, [run]) for run in runs]
    grids = []
    timelines = []
    for selection in selections:
        for curves in _curves_on_every_metric(selection):
            for model, task in itertools.product(curves.models, curves.tasks):
                if len(curves.layers(model, task)):
                    grids.append(_grid(selection, curves, model, task))
        for model, timeline in selection.timelines.items():
            timelines.append(
                {
                    "model": model,
                    "unit": UNIT_NAMES[timeline.unit],
                    "checkpoints": list(timeline.times),
                    "times": list(timeline.times.values()),
                    "log": uses_log_scale(data.options, [timeline]),
                }
            )
    if not grids:
        return None
    content = {
        "labels": {metric.name: metric.label for metric in PLOTTED_METRICS} | data.options.labels,
        "references": {name: data.reference_label(name) for name in ("chance", "bag_of_words", "untrained")},
        "metric": data.options.metric,
        "timelines": timelines,
        "grids": grids,
    }
    # With "<" escaped, no name can close the script element that holds the data.
    text = json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    script = resources.files("probesweep.report").joinpath("templates/explorer.js").read_text(encoding="utf-8")
    return Explorer(text, [get_plotlyjs(), script])


def _curves_on_every_metric(data: PlotData) -> Iterator[ProbeCurves]:
    for _, rows in data.scores.groupby("probe", sort=False):
        for metric in PLOTTED_METRICS:
            if rows.loc[rows["control"] == "none", metric.name].notna().any():
                yield ProbeCurves(rows, metric, data.results.labels, data.timelines)


def _grid(data: PlotData, curves: ProbeCurves, model: str, task: str) -> dict[str, Any]:
    """The data of one heat map. Its tables have a row per layer and a column per checkpoint."""
    rows = curves.layers(model, task)
    layers = sorted(map(int, rows["layer"].unique()))
    checkpoints = list(curves.timelines[model].times)
    untrained = curves.layers(model, task, "untrained").set_index("layer")["value"].reindex(layers)
    grid = {
        "model": model,
        "task": task,
        "probe": curves.probe,
        "metric": curves.metric.name,
        "layers": layers,
        "values": _table(rows, "value", layers, checkpoints),
        "chance": _rounded(curves.chance[task]),
        "lowest_top": _rounded(curves.metric.lowest_axis_top(curves.chance[task])),
        "bag_of_words": _rounded(curves.bag_of_words.get(task, np.nan)),
        "untrained": _rounded(floats(untrained)),
    }
    if error := best_error_range(data, model, rows):
        grid["error_label"] = error.label
        grid["low"] = _table(rows, error.low, layers, checkpoints)
        grid["high"] = _table(rows, error.high, layers, checkpoints)
    return grid


def _table(rows: pd.DataFrame, column: str, layers: list[int], checkpoints: list[str]) -> Any:
    table = np.full((len(layers), len(checkpoints)), np.nan)
    places = pd.Categorical(rows["layer"], layers).codes, pd.Categorical(rows["checkpoint"], checkpoints).codes
    table[places] = floats(rows[column])
    return _rounded(table)


def _rounded(values: Any) -> Any:
    """Plain numbers or lists of them, with None for what is missing."""
    return np.where(np.isfinite(values), np.round(values, DECIMALS), np.array(None)).tolist()
