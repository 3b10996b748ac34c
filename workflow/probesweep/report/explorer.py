"""The data and scripts of the report's interactive explorer."""

import base64
import hashlib
import itertools
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from importlib import resources
from typing import Any
from urllib.parse import urlencode

import numpy as np
import pandas as pd
from plotly.offline import get_plotlyjs

from probesweep.report.explorer_interventions import InterventionView, intervention_views, metric_labels, view_name
from probesweep.report.figures.axis_ticks import UNIT_NAMES, log_ticks, time_span, uses_log_scale
from probesweep.report.figures.colour_scale import LOWEST_EFFECT_TOP, colour_scale, effect_scale
from probesweep.report.figures.panel import best_error_range, floats
from probesweep.report.figures.plot_data import PlotData, only_run, subject_name
from probesweep.report.sentences import sentence
from probesweep.report.wording import REPEATED_TOKENS
from probesweep.results.curves import ProbeCurves, scores_by_metric
from probesweep.results.findings.finding import Finding
from probesweep.results.metrics import COMPRESSION, METRICS, SCORE_METRICS, Metric

DECIMALS = 3
SCRIPTS = ("explorer_plots.js", "explorer.js")
MARKED_KINDS = ("onset", "further_rise", "use_onset")
# What the plots call a finding of those kinds. Any other verdict is shown as it is.
ONSET_WORDS = {
    "learnt": "onset",
    "learnt_and_lost": "onset, lost again",
    "learnt_then_fails_task": "onset, not clear at the end",
    "already_there_then_fails_task": "already there, not clear at the end",
    "rises": "further rise",
    "already_there_and_lost": "already there, lost again",
    "unclear": "onset unclear",
    "not_transferred": "at chance on the test rows",
    "fails_task": "the model does not clearly do the task",
    "untested": "onset not tested",
}


@dataclass(frozen=True)
class Explorer:
    data: str  # JSON
    scripts: list[str]
    links: list[str]  # to the view of each leading finding

    @property
    def script_hashes(self) -> str:
        """For the page's content security policy, which blocks every other script."""
        digests = (hashlib.sha256(script.encode()).digest() for script in self.scripts)
        return " ".join(f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests)


def explorer(data: PlotData, leads: list[Finding]) -> Explorer | None:
    """`leads` has the leading finding of each row of the overview. The explorer opens on the first."""
    # The runs of a family are also offered one by one, each with its own intervals.
    selections = [data]
    for runs in data.families.runs.values():
        selections += [PlotData(data.results, data.options, [only_run(run)]) for run in runs]
    grids = []
    timelines = []
    for selection in selections:
        for curves in _curves_on_every_metric(selection):
            for model, task in itertools.product(curves.models, curves.tasks):
                if len(curves.layers(model, task)):
                    grids.append(_grid(selection, curves, model, task))
        for view in intervention_views(selection):
            # In partial results, an intervention can finish before its model has any score.
            if len(view.rows) and view.model in selection.timelines:
                grids.append(_intervention_grid(selection, view))
        timelines += [_timeline(selection, model) for model in selection.timelines]
    if not grids:
        return None
    views = [_view(data, lead, {grid["model"] for grid in grids}) for lead in leads]
    opening = views[0] if views else {}
    if data.options.metric != COMPRESSION.name:
        opening = opening | {"metric": data.options.metric}
    content = {
        "labels": {
            "model": [(timeline["model"], timeline["label"]) for timeline in timelines],
            **{choice: _labels(data, grids, choice) for choice in ("task", "probe")},
            "metric": [
                *((metric.name, data.metric_label(metric)) for metric in _metrics(data)),
                *metric_labels(data).items(),
            ],
        },
        "references": {name: data.reference_label(name) for name in ("chance", "bag_of_words", "untrained")},
        "metric": data.options.metric,
        "opening": opening,
        "onsets": [_onset(data, finding) for finding in data.findings if finding.kind in MARKED_KINDS],
        "timelines": timelines,
        "grids": grids,
    }
    # With "<" escaped, no name can close the script element that holds the data.
    text = json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    templates = resources.files("probesweep.report").joinpath("templates")
    scripts = [templates.joinpath(name).read_text(encoding="utf-8") for name in SCRIPTS]
    return Explorer(text, [get_plotlyjs(), *scripts], [f"#explorer?{urlencode(view)}" for view in views])


def _labels(data: PlotData, grids: list[dict[str, Any]], choice: str) -> list[tuple[str, str]]:
    return [(name, data.label(name)) for name in dict.fromkeys(grid[choice] for grid in grids)]


def _task_and_probe(finding: Finding) -> dict[str, str]:
    name = view_name(finding.analysis, finding.region, finding.head) if finding.analysis else str(finding.probe)
    return {"task": finding.task or REPEATED_TOKENS, "probe": name}


def _view(data: PlotData, finding: Finding, models: set[str]) -> dict[str, str]:
    """The choice in each menu that shows a finding."""
    model = subject_name(*finding.subject)
    if model not in models:
        # The runs of this family differ too much to be drawn as one.
        model = data.results.families[str(finding.family)][0] if finding.runs > 1 else model
    view = {"model": model, **_task_and_probe(finding)}
    for choice in ("metric", "layer", "checkpoint"):
        if (value := getattr(finding, choice)) is not None:
            view[choice] = str(value)
    return view


def _onset(data: PlotData, finding: Finding) -> dict[str, Any]:
    onset: dict[str, Any] = {
        "model": subject_name(*finding.subject),
        **_task_and_probe(finding),
        "analysis": finding.analysis,
        "word": ONSET_WORDS.get(finding.verdict, finding.verdict.replace("_", " ")),
        "sentence": sentence(finding, data.words),
    }
    if finding.kind == "further_rise" or finding.verdict.startswith("learnt"):
        onset["layer"] = finding.layer
        onset["checkpoints"] = [finding.checkpoint_low, finding.checkpoint, finding.checkpoint_high]
    return onset


def _timeline(data: PlotData, model: str) -> dict[str, Any]:
    timeline = data.timelines[model]
    labels = {checkpoint: data.checkpoint_label(model, checkpoint) for checkpoint in timeline.times}
    # Rounded counts of tokens can be equal.
    uses = Counter(labels.values())
    ticks = log_ticks(*time_span([timeline])) if uses_log_scale(data.options, [timeline]) else []
    return {
        "model": subject_name(*data.families.subject(model)),
        "label": data.model_label(model),
        "unit": UNIT_NAMES[timeline.unit],
        "checkpoints": list(timeline.times),
        "labels": [label if uses[label] == 1 else f"{label} ({checkpoint})" for checkpoint, label in labels.items()],
        "times": list(timeline.times.values()),
        "log_ticks": ticks,
    }


def _metrics(data: PlotData) -> list[Metric]:
    """The explorer opens each view on its highest layer, so it leaves out the codelength."""
    metrics = dict.fromkeys([*SCORE_METRICS, METRICS[data.options.metric]])
    return [metric for metric in metrics if metric.higher_is_better]


def _curves_on_every_metric(data: PlotData) -> Iterator[ProbeCurves]:
    for _, of_probe in data.scores.groupby("probe", sort=False):
        for metric in _metrics(data):
            for rows, shown in scores_by_metric(of_probe, metric):
                if shown is metric and rows.loc[rows["control"] == "none", metric.name].notna().any():
                    yield ProbeCurves(rows, metric, data.results.labels, data.timelines)


def _grid(data: PlotData, curves: ProbeCurves, model: str, task: str) -> dict[str, Any]:
    """The data of one heat map. Its tables have a row per layer and a column per checkpoint."""
    rows = curves.layers(model, task)
    cells = _cells(data, model, rows)
    untrained = curves.layers(model, task, "untrained").set_index("layer")["value"].reindex(cells["layers"])
    return cells | {
        "task": task,
        "probe": curves.probe,
        "metric": curves.metric.name,
        "colours": asdict(colour_scale(floats(rows["value"]), curves.chance[task], curves.metric)),
        "chance": _rounded(curves.chance[task]),
        "lowest_top": _rounded(curves.metric.lowest_axis_top(curves.chance[task])),
        "bag_of_words": _rounded(curves.bag_of_words.get(task, np.nan)),
        "untrained": _rounded(floats(untrained)),
    }


def _intervention_grid(data: PlotData, view: InterventionView) -> dict[str, Any]:
    return _cells(data, view.model, view.rows) | {
        "task": view.task,
        "probe": view.name,
        "analysis": view.analysis,
        "title": view.title,
        "metric": view.metric,
        "colours": asdict(effect_scale(floats(view.rows["value"]))),
        "chance": _rounded(view.chance),
        "lowest_top": LOWEST_EFFECT_TOP,
        "bag_of_words": None,
        "untrained": None,
    }


def _cells(data: PlotData, model: str, rows: pd.DataFrame) -> dict[str, Any]:
    layers = sorted(map(int, rows["layer"].unique()))
    checkpoints = list(data.timelines[model].times)
    rows = rows[rows["checkpoint"].isin(checkpoints)]
    cells = {
        "model": subject_name(*data.families.subject(model)),
        "layers": layers,
        "values": _table(rows, "value", layers, checkpoints),
    }
    if error := best_error_range(data, model, rows):
        cells["error_label"] = error.label
        cells["low"] = _table(rows, error.low, layers, checkpoints)
        cells["high"] = _table(rows, error.high, layers, checkpoints)
    return cells


def _table(rows: pd.DataFrame, column: str, layers: list[int], checkpoints: list[str]) -> Any:
    table = np.full((len(layers), len(checkpoints)), np.nan)
    places = pd.Categorical(rows["layer"], layers).codes, pd.Categorical(rows["checkpoint"], checkpoints).codes
    table[places] = floats(rows[column])
    return _rounded(table)


def _rounded(values: Any) -> Any:
    """Plain numbers or lists of them, with None for what is missing."""
    return np.where(np.isfinite(values), np.round(values, DECIMALS), np.array(None)).tolist()
