"""Chosen layers over training, with their intervals."""

from collections.abc import Iterable

import pandas as pd

from probesweep.report.figures.panel import INTERVAL, Panel, Spread, over_runs, over_seeds
from probesweep.report.figures.sheet import Sheet
from probesweep.report.figures.style import Style, series_style
from probesweep.report.figures.view import View
from probesweep.report.figures.x_axes import draw_time_axis
from probesweep.results.curves import ProbeCurves
from probesweep.results.timeline import Timeline


def layers_over_training(view: View, curves: ProbeCurves) -> Sheet:
    caption = "A line per layer, as the mean over seeds. `figures.layers` chooses the layers."
    sheet = Sheet(view, "Layers over training", caption, curves.probe)
    probed = curves.cells.groupby("model")["layer"]
    chosen = {model: view.chosen_layers(probed.get_group(model)) for model in view.over_training(curves.models)}
    styles = layer_styles(sheet, [layer for layers in chosen.values() for layer in layers])
    for model, layers in chosen.items():
        sheet.new_row()
        for task in curves.tasks:
            panel = sheet.add_scores_panel(curves, [model, task], same_y=task, model=model, task=task)
            rows = curves.layers(model, task)
            band = uncertainty(view, model, rows)
            draw_layers(panel, rows, curves.timelines[model], {layer: styles[layer] for layer in layers}, band)
            panel.task_levels(curves, task)
    return sheet


def uncertainty(view: View, model: str, rows: pd.DataFrame) -> Spread | None:
    """The best that the rows have: a family's range, an interval, or the range over the probe's seeds."""
    return over_runs(view, model) or (INTERVAL if rows["low"].notna().any() else over_seeds(view, model))


def layer_styles(sheet: Sheet, layers: Iterable[int]) -> dict[int, Style]:
    styles = {layer: series_style(index) for index, layer in enumerate(sorted(set(layers)))}
    for layer, style in styles.items():
        sheet.legend.name_series(f"layer {layer}", style)
    if absent := sorted(set(sheet.view.options.layers) - set(styles)):
        sheet.remarks.append(f"Layers that were chosen but have no results: {', '.join(map(str, absent))}.")
    return styles


def draw_layers(
    panel: Panel, rows: pd.DataFrame, timeline: Timeline, styles: dict[int, Style], band: Spread | None
) -> None:
    draw_time_axis(panel, [timeline])
    rows = in_time(rows, timeline)
    for layer, style in styles.items():
        curve = rows[rows["layer"] == layer]
        panel.line(curve["time"], curve, style, band, layer=layer)


def in_time(rows: pd.DataFrame, timeline: Timeline) -> pd.DataFrame:
    """The rows that have a value at a checkpoint of the timeline, earliest first, with its `time`."""
    return rows.assign(time=rows["checkpoint"].map(timeline.times)).dropna(subset=["time", "value"]).sort_values("time")
