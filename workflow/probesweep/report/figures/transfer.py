"""Figures of transfer: the matrix of tasks, and each pair of tasks over layers and over training."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from probesweep.report.figures.axis_ticks import set_depth_axis, set_time_axis
from probesweep.report.figures.chart import Chart
from probesweep.report.figures.colour_scale import ColourScale
from probesweep.report.figures.heat_map import add_colour_bar
from probesweep.report.figures.label_maps import draw_named_map
from probesweep.report.figures.panel import INTERVAL, Panel, range_over_runs
from probesweep.report.figures.plot_data import PlotData, along_timeline, mean_over_runs
from probesweep.report.figures.style import INK, Style
from probesweep.results.curves import ProbeCurves
from probesweep.results.findings.transfer import with_transfer_metric
from probesweep.results.metrics import METRICS

ON_SOURCE: Style = {"linestyle": (0, (1, 1.5)), "marker": "", "linewidth": 1}


def _transfers(data: PlotData, curves: ProbeCurves) -> pd.DataFrame:
    table = data.results.cached_table("transfer")
    table = table[(table["probe"] == curves.probe) & table["task"].isin(curves.tasks)]
    return data.pooled(with_transfer_metric(table)) if len(table) else table


def _best_layers(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return rows.sort_values("value", ascending=False, kind="stable").drop_duplicates(keys)


def _chance_range(levels: "pd.Series[float]") -> str:
    return " to ".join(dict.fromkeys(f"{level:.2f}" for level in (levels.min(), levels.max())))


def transfer_matrix(data: PlotData, curves: ProbeCurves) -> Chart:
    caption = (
        "At the final checkpoint, each pair of tasks at its own best layer. Where a task meets itself, the probe is "
        "tested on held-out rows. Chance is in brackets after each column's name. It is a range where the sources "
        "leave different rows to test on; the figure's CSV has each cell's own."
    )
    chart = Chart(data, "Transfer between tasks", caption, curves.probe)
    table = _transfers(data, curves)
    table = data.at_final_checkpoints(table)
    if table.empty:
        return chart
    chart.caution_of_widths(table)
    to_itself = table.drop_duplicates(["model", "seed", "layer", "task"]).assign(target_task=lambda rows: rows["task"])
    to_itself = to_itself.assign(
        value=to_itself["source_value"], chance=to_itself["source_chance"], low=None, high=None
    )
    pair = ["model", "task", "target_task"]
    table = pd.concat([table, to_itself.astype({"low": float, "high": float})]).drop_duplicates(
        [*pair, "seed", "layer"]
    )
    best = _best_layers(mean_over_runs(table, "value"), pair)

    metric = METRICS[table["metric"].iloc[0]]
    scale = ColourScale(min(best["value"].min(), 0), 1, by_bits=False, ticks=[])
    colours = add_colour_bar(chart, scale, 0, data.metric_label(metric))
    sources = list(table["task"].unique())
    targets = list(dict.fromkeys([*sources, *table["target_task"]]))
    best = best.merge(table.groupby(pair, as_index=False)[["chance"]].mean())
    for model in table["model"].unique():
        rows = best[best["model"] == model]
        panel = chart.add_panel([data.model_label(model)], metric.name, "fitted on", model=model)
        values = rows.pivot(index="task", columns="target_task", values="value").reindex(index=sources, columns=targets)
        draw_named_map(panel, values, colours, values.map(lambda value: "" if pd.isna(value) else f"{value:z.2f}"))
        chances = [_chance_range(rows.loc[rows["target_task"] == task, "chance"]) for task in targets]
        panel.x_names = [f"{name} ({chance})" for name, chance in zip(panel.x_names, chances, strict=True)]
        panel.x_label = "tested on"
        keys = {name: rows[name].to_numpy() for name in ("task", "target_task", "layer", "chance")}
        panel.record(rows, [INTERVAL], **keys)
    return chart


def _panels(chart: Chart, table: pd.DataFrame) -> Iterator[tuple[Panel, pd.DataFrame]]:
    """One for each pair of tasks, with its chance level."""
    data = chart.data
    chart.caution_of_widths(table)
    for (task, target), rows in table.groupby(["task", "target_task"], sort=False):
        metric = METRICS[rows["metric"].iloc[0]]
        title = [f"{data.label(str(task))} \N{RIGHTWARDS ARROW} {data.label(str(target))}"]
        panel = chart.add_panel(title, metric.name, data.metric_label(metric), "all", task=task, target_task=target)
        yield panel, rows
        panel.chance(metric, {str(task): rows["chance"].mean()})


def transfer_by_layer(data: PlotData, curves: ProbeCurves) -> Chart:
    caption = (
        "At the final checkpoint, a probe that is fitted on the first task is tested on the second. A dotted line is "
        "the same probe on held-out rows of the first task. Relative depth is 0 at the embedding layer."
    )
    chart = Chart(data, "Transfer by layer", caption, curves.probe)
    table = data.at_final_checkpoints(_transfers(data, curves))
    if table.empty or table.groupby("model")["layer"].nunique().max() == 1:
        return chart
    styles = chart.model_styles(list(table["model"].unique()))
    chart.legend.add_series("on the first task", {"color": INK} | ON_SOURCE)
    for panel, of_pair in _panels(chart, table):
        set_depth_axis(panel)
        for model, rows in of_pair.groupby("model", sort=False):
            style, depth = styles[str(model)], rows["n_layers"].iloc[0]
            across, within = (mean_over_runs(rows, name).sort_values("layer") for name in ("value", "source_value"))
            keys: dict[str, Any] = {"model": model, "layer": across["layer"].to_numpy()}
            panel.line(across["layer"] / depth, across, style, range_over_runs(data, str(model)) or INTERVAL, **keys)
            panel.line(within["layer"] / depth, within, style | ON_SOURCE, target_task=panel.keys["task"], **keys)
    return chart


def transfer_over_training(data: PlotData, curves: ProbeCurves) -> Chart:
    caption = (
        "A probe that is fitted on the first task is tested on the second. Each point is that of the best layer at its "
        "checkpoint, with that cell's own interval."
    )
    chart = Chart(data, "Transfer over training", caption, curves.probe)
    table = _transfers(data, curves)
    models = data.with_several_checkpoints(model for model in table["model"].unique() if model in data.timelines)
    if not models:
        return chart
    timelines = data.shared_timelines(models)
    styles = chart.model_styles(models)
    for panel, of_pair in _panels(chart, table[table["model"].isin(models)]):
        set_time_axis(panel, timelines.values())
        best = _best_layers(mean_over_runs(of_pair, "value"), ["model", "checkpoint"])
        for model, style in styles.items():
            rows = along_timeline(best[best["model"] == model], timelines[model])
            band = range_over_runs(data, model) or INTERVAL
            panel.line(rows["time"], rows, style, band, model=model, layer=rows["layer"].to_numpy())
    return chart
