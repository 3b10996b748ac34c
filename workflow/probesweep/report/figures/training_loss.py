"""A local run's own loss, under the probe's scores and on the same axis."""

import pandas as pd

from probesweep.report.figures.across_models import best_layer
from probesweep.report.figures.axis_ticks import set_time_axis
from probesweep.report.figures.chart import Chart
from probesweep.report.figures.panel import Panel, best_error_range
from probesweep.report.figures.plot_data import PlotData, along_timeline
from probesweep.report.figures.style import GREY, INK, Style, series_style
from probesweep.results.curves import ProbeCurves, Timeline, timelines

LOSSES = {"loss": "training loss", "eval_loss": "evaluation loss"}
STYLES: dict[str, Style] = {
    "loss": {"color": GREY, "linewidth": 1},
    "eval_loss": {"color": INK, "linewidth": 1, "marker": "."},
}
CAPTION = (
    "Above, each task at the layer with the best final score; the CSV file names that layer. Below, the losses "
    "that the run logged in trainer_state.json, with a line for each run of a family."
)


def beside_the_scores(data: PlotData, curves: ProbeCurves) -> Chart:
    chart = Chart(data, "Scores and the run's own loss", CAPTION, curves.probe)
    table = data.results.cached_table("training_loss")
    for model in data.with_several_checkpoints(curves.models):
        losses = table[table["model"].isin(data.families.runs_of(model))]
        timeline = curves.timelines[model]
        if timeline.unit == "tokens" and losses["tokens"].isna().any():
            timeline = timelines(data.scores.assign(tokens=None))[model]
        if losses.empty or timeline.unit == "position":
            continue
        title = [data.model_label(model)]
        _draw_scores(chart.add_scores_panel(curves, title, model=model), curves, model, timeline)
        _draw_losses(chart.add_panel(title, "loss", data.label("loss"), below=True), losses, timeline)
    return chart


def _draw_scores(panel: Panel, curves: ProbeCurves, model: str, timeline: Timeline) -> None:
    set_time_axis(panel, [timeline])
    colours = {}
    for index, task in enumerate(curves.tasks):
        rows = along_timeline(best_layer(panel.data, curves, model, task), timeline)
        if rows.empty:
            continue
        layer = rows["layer"].iloc[0]
        style = series_style(index)
        panel.legend.add_series(task, style)
        panel.line(rows["time"], rows, style, best_error_range(panel.data, model, rows), task=task, layer=layer)
        colours[task] = style["color"]
    panel.chance(curves.metric, {task: curves.chance[task] for task in colours}, colours)


def _draw_losses(panel: Panel, losses: pd.DataFrame, timeline: Timeline) -> None:
    set_time_axis(panel, [timeline])
    for run, rows in losses.groupby("model", sort=False):
        for column, label in LOSSES.items():
            curve = rows.dropna(subset=column).rename(columns={column: "value"})
            if len(curve):
                panel.legend.add_series(f"run {column}", STYLES[column], label)
                panel.line(curve[timeline.unit], curve, STYLES[column], model=run, measure=column, probe=None)
