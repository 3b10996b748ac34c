"""Figures that compare models or tasks in one panel: best layers, pair accuracy, onsets and held-out loss."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from probesweep.report.figures.axis_ticks import set_time_axis
from probesweep.report.figures.chart import Chart
from probesweep.report.figures.panel import INTERVAL, ErrorRange, Panel, best_error_range, floats, range_over_runs
from probesweep.report.figures.plot_data import PlotData, along_timeline, mean_over_runs
from probesweep.report.figures.style import BLUE, INK, Style
from probesweep.results.curves import ProbeCurves, Timeline
from probesweep.results.findings.finding import Finding
from probesweep.results.metrics import PAIR_ACCURACY, PAIR_CHANCE

BEST_LAYER = "Each model is shown at the layer with the best final score on the task. The CSV file names that layer."
ONE_CHECKPOINT = "A model with one checkpoint is a horizontal line."
# A masked model is scored in this way too, beside plain pseudo-log-likelihood.
WORD_SCORING = "pll_word_l2r"
SCORING_STYLES: dict[str, Style] = {WORD_SCORING: {"linestyle": (0, (2, 1)), "markerfacecolor": "white"}}
CLUSTER_HEIGHT = 0.7
UNJOINED: Style = {"linestyle": "none", "zorder": 4}
ONSET: Style = {"color": BLUE, "marker": "o", "linestyle": "none"}
PREDICTED = {
    "masked_token": "masked token",
    "next_token": "next token",
    "teacher": "teacher's prediction",
    "next_sentence": "next sentence",
    "sentence_order": "sentence order",
}
LOSS_CAPTION = (
    "Cross-entropy on paragraphs held out from training, with a panel for each prediction target. Models can be "
    "compared only if they share a tokenizer and a text, and even then their objectives give them different contexts. "
    "Guessing costs 0.69 nats on a pair of sentences."
)


@dataclass(frozen=True)
class DotSeries:
    rows: pd.DataFrame  # with `task` and `value`
    style: Style
    error: ErrorRange | None
    keys: Mapping[str, object]


def best_layers(data: PlotData, curves: ProbeCurves) -> Chart:
    chart = Chart(data, "Models over training", f"A panel per task. {BEST_LAYER}", curves.probe)
    if len(curves.models) > 1 and data.with_several_checkpoints(curves.models):
        chart.caution_of_widths(curves.cells)
        timelines, styles = _timelines_and_styles(chart, curves)
        for task in curves.tasks:
            panel = chart.add_scores_panel(curves, [data.label(task)], task=task)
            _draw_best_layers(panel, curves, task, timelines, styles)
    return chart


def pair_accuracy(data: PlotData, curves: ProbeCurves) -> Chart:
    caption = (
        "Pair accuracy is how often the model itself gives the good sentence of a pair the higher score. "
        f"The probe's score measures what the model's vectors encode. {BEST_LAYER}"
    )
    chart = Chart(data, "Pair accuracy beside the probe", caption, curves.probe)
    pairs = data.pooled(data.results.pair_accuracy).rename(columns={"accuracy_low": "low", "accuracy_high": "high"})
    pairs = mean_over_runs(pairs[pairs["model"].isin(curves.models)], "accuracy")
    tasks = [task for task in curves.tasks if (pairs["task"] == task).any()]
    if not tasks:
        return chart
    timelines, styles = _timelines_and_styles(chart, curves)
    if (pairs["scoring"] == WORD_SCORING).any():
        legend_style = {"color": INK, "marker": "o"} | SCORING_STYLES[WORD_SCORING]
        chart.legend.add_series(WORD_SCORING, legend_style, "left to right within words")
    if not timelines:
        _draw_pairs_as_dots(chart, curves, pairs, tasks, styles)
        return chart
    for task in tasks:
        y_label = data.metric_label(PAIR_ACCURACY)
        above = chart.add_panel([data.label(task)], "pair_accuracy", y_label, y_group="pairs", task=task, probe=None)
        set_time_axis(above, timelines.values())
        for (model, scoring), rows in _by_scoring(pairs[pairs["task"] == task]).items():
            error = range_over_runs(data, model) or INTERVAL
            style = styles[model] | SCORING_STYLES.get(scoring, {})
            _draw_model(above, model, rows, timelines, style, error, scoring=scoring)
        above.chance(PAIR_ACCURACY, {task: PAIR_CHANCE})
        _draw_best_layers(chart.add_scores_panel(curves, [], below=True, task=task), curves, task, timelines, styles)
    return chart


def held_out_loss(data: PlotData) -> Chart:
    chart = Chart(data, "Held-out loss over training", LOSS_CAPTION, section="Training")
    table = data.results.held_out_loss.rename(columns={"loss_low": "low", "loss_high": "high"})
    timelines = data.shared_timelines(data.with_several_checkpoints(list(data.timelines)))
    for predicted, title in PREDICTED.items():
        rows = data.pooled(table[table["predicted"] == predicted])
        rows = mean_over_runs(rows[rows["model"].isin(timelines)], "loss")
        if rows.empty:
            continue
        y_label = data.label("held_out_loss", "held-out loss (nats)")
        panel = chart.add_panel([data.label(predicted, title)], "held_out_loss", y_label, predicted=predicted)
        set_time_axis(panel, timelines.values())
        for model, style in chart.model_styles(list(rows["model"].unique())).items():
            curve = along_timeline(rows[rows["model"] == model], timelines[model])
            panel.line(curve["time"], curve, style, range_over_runs(data, model) or INTERVAL, model=model)
    return chart


def acquisition(data: PlotData, curves: ProbeCurves) -> Chart:
    caption = (
        "The onset of each task, earliest at the top, with the layer that first reaches half of the peak gain. "
        "The spacing of the checkpoints limits an onset's precision."
    )
    chart = Chart(data, "Order of acquisition", caption, curves.probe)
    timed = []
    for onsets in _onsets_by_model_or_family(data, curves):
        timeline = data.timeline_of(onsets[0])
        if timeline and timeline.unit != "position":
            timed.append((onsets, timeline))
    if not any(onset.verdict.startswith("learnt") for onsets, _ in timed for onset in onsets):
        return chart
    for onsets, timeline in timed:
        name, runs = onsets[0].subject
        unit = timeline.unit
        panel = chart.add_panel([data.words.model(name, runs)], f"onset_{unit}", "", model=name)
        set_time_axis(panel, [timeline])
        table = pd.DataFrame(onsets).rename(columns={"value": "score", unit: "value"})
        _draw_onsets(panel, table.rename(columns={f"{unit}_low": "low", f"{unit}_high": "high"}))
    return chart


def _onsets_by_model_or_family(data: PlotData, curves: ProbeCurves) -> list[list[Finding]]:
    """A family stands for its runs wherever they can be tested together."""
    onsets = []
    for finding in data.findings:
        if finding.kind == "onset" and finding.probe == curves.probe and finding.task in curves.tasks:
            onsets.append(finding)
    pooled = {onset.family for onset in onsets if onset.runs > 1 and onset.verdict != "untested"}
    by_subject: dict[tuple[str, int], list[Finding]] = {}
    for onset in onsets:
        if (onset.runs > 1) == (onset.family in pooled):
            by_subject.setdefault(onset.subject, []).append(onset)
    return list(by_subject.values())


def _draw_onsets(panel: Panel, onsets: pd.DataFrame) -> None:
    is_learnt = onsets["verdict"].str.startswith("learnt")
    learnt = onsets[is_learnt].sort_values(["value", "high"], kind="stable").astype({"layer": int})
    panel.legend.add_series("onset", ONSET)
    tasks = [*learnt["task"], *onsets.loc[~is_learnt, "task"]]
    _draw_dots(panel, tasks, [DotSeries(learnt, ONSET, INTERVAL, {})], {})
    for place, (layer, verdict) in enumerate(zip(learnt["layer"], learnt["verdict"], strict=True)):
        panel.y_names[place] += f" (layer\N{NO-BREAK SPACE}{layer}{', lost again' if verdict != 'learnt' else ''})"
    full_width = panel.axes.get_yaxis_transform()
    for place, verdict in enumerate(onsets.loc[~is_learnt, "verdict"], len(learnt)):
        text = verdict.replace("_", " ")
        panel.axes.text(0.5, place, text, transform=full_width, ha="center", va="center", color="#5c5c5c", size=7)


def _timelines_and_styles(chart: Chart, curves: ProbeCurves) -> tuple[dict[str, Timeline], dict[str, Style]]:
    timelines = chart.data.shared_timelines(chart.data.with_several_checkpoints(curves.models))
    if 0 < len(timelines) < len(curves.models):
        chart.caption_sentences.append(ONE_CHECKPOINT)
    return timelines, chart.model_styles(curves.models)


def _by_scoring(pairs: pd.DataFrame) -> dict[tuple[str, str], pd.DataFrame]:
    grouped = pairs.groupby(["model", "scoring"], sort=False)
    return {(str(model), str(scoring)): rows for (model, scoring), rows in grouped}


def best_layer(data: PlotData, curves: ProbeCurves, model: str, task: str) -> pd.DataFrame:
    """The rows of the layer with the best final score. If the user chose layers, it is the best of those."""
    rows = curves.layers(model, task)
    final = curves.final_layers(model, task)
    chosen = final["layer"].isin(data.options.layers)
    if chosen.any():
        final = final[chosen]
    return rows[rows["layer"].isin(curves.metric.best_first(final)["layer"].head(1))]


def _draw_best_layers(
    panel: Panel, curves: ProbeCurves, task: str, timelines: Mapping[str, Timeline], styles: Mapping[str, Style]
) -> None:
    set_time_axis(panel, timelines.values())
    for model, style in styles.items():
        rows = best_layer(panel.data, curves, model, task)
        if len(rows):
            error = best_error_range(panel.data, model, rows)
            _draw_model(panel, model, rows, timelines, style, error, layer=rows["layer"].iloc[0])
    panel.task_baselines(curves, task)


def _draw_model(
    panel: Panel,
    model: str,
    rows: pd.DataFrame,
    timelines: Mapping[str, Timeline],
    style: Style,
    error: ErrorRange | None,
    **keys: object,
) -> None:
    if model in timelines:
        rows = along_timeline(rows, timelines[model])
        panel.line(rows["time"], rows, style, error, None, model=model, **keys)
    else:
        panel.horizontal_line(
            rows[rows["checkpoint"] == panel.data.timelines[model].final], style, error, model=model, **keys
        )


def _draw_pairs_as_dots(
    chart: Chart, curves: ProbeCurves, pairs: pd.DataFrame, tasks: list[str], styles: Mapping[str, Style]
) -> None:
    """If no model has several checkpoints, draw dot charts with a row for each task."""
    data = chart.data
    series = []
    for (model, scoring), rows in _by_scoring(pairs[pairs["checkpoint"] != "untrained"]).items():
        style = styles[model] | SCORING_STYLES.get(scoring, {})
        error = range_over_runs(data, model) or INTERVAL
        series.append(DotSeries(rows, style, error, {"model": model, "scoring": scoring}))
    left = chart.add_panel([], "pair_accuracy", "", probe=None)
    left.x_label = data.metric_label(PAIR_ACCURACY)
    _draw_dots(left, tasks, series, dict.fromkeys(tasks, PAIR_CHANCE))
    series = []
    for model, style in styles.items():
        rows = pd.concat([best_layer(data, curves, model, task) for task in tasks])
        series.append(DotSeries(rows, style, best_error_range(data, model, rows), {"model": model}))
    right = chart.add_panel([], curves.metric.name, "")
    right.x_label = data.metric_label(curves.metric)
    _draw_dots(right, tasks, series, curves.chance)


def _draw_dots(panel: Panel, tasks: Sequence[str], series: Sequence[DotSeries], chance: Mapping[str, float]) -> None:
    panel.y_names = [panel.data.label(task) for task in tasks]
    panel.axes.yaxis.grid(False)
    places = {task: place for place, task in enumerate(tasks)}
    for index, dots in enumerate(series):
        rows = dots.rows[dots.rows["task"].isin(tasks)]
        y = floats(rows["task"].map(places)) + CLUSTER_HEIGHT * ((index + 0.5) / len(series) - 0.5)
        panel.axes.plot(floats(rows["value"]), y, **dots.style | UNJOINED)
        if dots.error:
            panel.whiskers(y, rows, dots.error, dots.style["color"], sideways=True)
        columns = {column: rows[column].to_numpy() for column in ("task", "layer") if column in rows}
        panel.record(rows, [dots.error], **dots.keys, **columns)
    if chance:
        levels = [chance[task] for task in tasks]
        ends = (np.arange(len(tasks))[:, None] + [-0.4, 0.4, np.nan]).ravel()
        panel.axes.plot(np.repeat(levels, 3), ends, **panel.reference_style("chance"))
        panel.record(pd.DataFrame({"value": levels}), control="chance", task=list(tasks))
