"""The data and scripts of the report's explorer."""

import base64
import hashlib
import json
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np
import pandas as pd
from plotly.offline import get_plotlyjs

from probesweep.report.figures.layers import uncertainty
from probesweep.report.figures.panel import floats, least_top
from probesweep.report.figures.view import View
from probesweep.report.figures.x_axes import UNIT_NAMES, suits_log
from probesweep.results.curves import ProbeCurves
from probesweep.results.metrics import METRIC_NAMES

DECIMALS = 3


@dataclass(frozen=True)
class Explorer:
    data: str  # JSON
    scripts: list[str]

    @property
    def script_hashes(self) -> str:
        """For the page's security policy, which lets no other script run."""
        digests = (hashlib.sha256(script.encode()).digest() for script in self.scripts)
        return " ".join(f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests)


def explorer(view: View) -> Explorer | None:
    # A family's runs are offered too, each with its own intervals.
    views = [view, *(View(view.results, view.options, [run]) for runs in view.families.runs.values() for run in runs)]
    grids = [grid for each in views for curves in _every_metric(each) for grid in _grids(each, curves)]
    if not grids:
        return None
    data = {
        "labels": {**METRIC_NAMES, **view.options.labels},
        "references": {name: view.reference_label(name) for name in ("chance", "bag_of_words", "untrained")},
        "metric": view.options.metric,
        "timelines": [
            {
                "model": model,
                "unit": UNIT_NAMES[line.unit],
                "checkpoints": list(line.times),
                "times": list(line.times.values()),
                "log": suits_log(view, [line]),
            }
            for each in views
            for model, line in each.timelines.items()
        ],
        "grids": grids,
    }
    # Without a "<", no name can end the script element that holds the data.
    text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    own = resources.files("probesweep.report").joinpath("templates/explorer.js").read_text(encoding="utf-8")
    return Explorer(text, [get_plotlyjs(), own])


def _every_metric(view: View) -> list[ProbeCurves]:
    return [
        view.curves(rows, metric)
        for _, rows in view.scores.groupby("probe", sort=False)
        for metric in METRIC_NAMES
        if rows.loc[rows["control"] == "none", metric].notna().any()
    ]


def _grids(view: View, curves: ProbeCurves) -> list[dict[str, Any]]:
    """For each model and task, lists with a row per layer and a column per checkpoint."""
    grids = []
    for model in curves.models:
        checkpoints = list(curves.timelines[model].times)
        for task in curves.tasks:
            if (rows := curves.layers(model, task)).empty:
                continue
            layers = sorted(map(int, rows["layer"].unique()))
            spread = uncertainty(view, model, rows)
            columns = {"values": "value"} | ({"low": spread.low, "high": spread.high} if spread else {})
            untrained = curves.layers(model, task, "untrained").set_index("layer")["value"].reindex(layers)
            grids.append(
                {"model": model, "task": task, "probe": curves.probe, "metric": curves.metric, "layers": layers}
                | {name: _table(rows, column, layers, checkpoints) for name, column in columns.items()}
                | {
                    "spread": spread and spread.label,
                    "chance": _rounded(curves.chance[task]),
                    "least_top": _rounded(least_top(curves.metric, curves.chance[task])),
                    "bag_of_words": _rounded(curves.bag_of_words.get(task, np.nan)),
                    "untrained": _rounded(floats(untrained)),
                }
            )
    return grids


def _table(rows: pd.DataFrame, column: str, layers: list[int], checkpoints: list[str]) -> Any:
    table = np.full((len(layers), len(checkpoints)), np.nan)
    places = pd.Categorical(rows["layer"], layers).codes, pd.Categorical(rows["checkpoint"], checkpoints).codes
    table[places] = floats(rows[column])
    return _rounded(table)


def _rounded(values: Any) -> Any:
    """Plain numbers or lists of them, with None for what is missing."""
    return np.where(np.isfinite(values), np.round(values, DECIMALS), np.array(None)).tolist()
