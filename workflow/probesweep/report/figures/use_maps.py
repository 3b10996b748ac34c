"""Heat maps of the interventions at the final checkpoint: layers by regions, and layers by heads."""

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.ticker import MaxNLocator

from probesweep.report.figures.chart import Chart
from probesweep.report.figures.colour_scale import effect_scale
from probesweep.report.figures.heat_map import add_colour_bar
from probesweep.report.figures.panel import INTERVAL, Panel, floats
from probesweep.report.figures.plot_data import PlotData
from probesweep.report.figures.use_curves import SECTION, values_of
from probesweep.report.wording import METHOD_NAMES
from probesweep.results.interventions import INDUCTION, INTERCHANGE, copy_with_interval


def interchange_map(data: PlotData, model: str) -> Chart:
    caption = (
        "At the final checkpoint, by how many nats the next word's log-odds move toward the source sentence's when one "
        "layer's vector is changed at the last token of one region. Each region is named by its words in one row."
    )
    chart = Chart(data, "Interchange by layer and region", caption, section=SECTION)
    table = data.results.cached_table(INTERCHANGE.name)
    table = table[table["model"].isin(data.families.runs_of(model))]
    rows = data.at_final_checkpoints(values_of(data, table, "log_odds")) if len(table) else table
    if rows.empty:
        return chart
    colours = add_colour_bar(chart, effect_scale(floats(rows["value"])), 0, data.metric_label(INTERCHANGE.effect))
    examples = table.groupby(["task", "region"])["region_example"].first()
    for task in data.chosen(table)["task"].unique():
        chart.new_row()
        of_task = rows[rows["task"] == task]
        regions = sorted(of_task["region"].unique())
        if not regions:
            continue
        for method, name in METHOD_NAMES.items():
            title = [*chart.title_of(model, task), data.label(method, name)]
            panel = chart.add_panel(title, "log_odds", "layer", model=model, task=task, method=method)
            _draw_map(panel, of_task[of_task["method"] == method], "region", regions, colours)
            panel.x_names = [f"{region}: {examples[task, region]}" for region in regions]
    return chart


def induction_map(data: PlotData) -> Chart:
    caption = (
        "At each model's final checkpoint, the share of each head's attention that goes from a repeated token to the "
        "token that followed it the first time."
    )
    chart = Chart(data, "Induction by layer and head", caption, section=SECTION)
    table = data.chosen(data.results.cached_table(INDUCTION.name))
    finals = {model: timeline.final for model, timeline in data.results.timelines.items()}
    table = copy_with_interval(table[table["checkpoint"] == table["model"].map(finals)], "score")
    if table.empty:
        return chart
    colours = add_colour_bar(chart, effect_scale(floats(table["value"])), 0, data.metric_label(INDUCTION.effect))
    for model, rows in table.groupby("model", sort=False):
        panel = chart.add_panel([data.label(str(model))], INDUCTION.effect.name, "layer", model=model)
        _draw_map(panel, rows, "head", sorted(rows["head"].unique()), colours)
        panel.axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    return chart


def _draw_map(panel: Panel, rows: pd.DataFrame, part: str, parts: list[int], colours: ScalarMappable) -> None:
    """`part` names the column whose values `parts` go along the x axis."""
    grid = rows.pivot(index="layer", columns=part, values="value").reindex(columns=parts).astype(float)
    pixels = colours.to_rgba(np.ma.masked_invalid(grid.to_numpy()), bytes=True)
    extent = (-0.5, len(parts) - 0.5, 0.5, len(grid) + 0.5)
    panel.axes.imshow(pixels, origin="lower", aspect="auto", interpolation="none", extent=extent)
    panel.axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    panel.axes.grid(False)
    panel.x_label = part
    panel.record(rows, [INTERVAL], **{column: rows[column].to_numpy() for column in ("layer", part)})
