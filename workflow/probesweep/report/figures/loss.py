"""The cost of each block of the online code against the rows that its probe was trained on."""

import math
from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from probesweep.report.figures.marks import draw_level, draw_reference_curve
from probesweep.report.figures.profile import final_panel_title
from probesweep.report.figures.sheet import Sheet, name_ticks
from probesweep.report.figures.style import GROUP_STYLES
from probesweep.report.figures.time_axis import log_ticks
from probesweep.results.curves import ProbeCurves
from probesweep.results.folder import ResultsFolder
from probesweep.results.timeline import short_count

HIGHEST_SHOWN = 1.5


def loss_by_training_size(results: ResultsFolder, curves: ProbeCurves) -> Iterator[Sheet]:
    if curves.kind == "cv":
        return
    finals = {(m, task): curves.final_checkpoint(m, task) for m in curves.models for task in curves.tasks}
    blocks = results.blocks(curves.probe, {"untrained", *filter(None, finals.values())})
    # The first block is sent with the uniform code, before there is any probe.
    blocks = blocks[blocks["train_rows"] > 0]
    if blocks.empty:
        return
    blocks = blocks.assign(loss=blocks["bits"] / blocks["rows"])
    caption = (
        "What a label costs in each block of the online code at the final checkpoint, against the rows "
        "that the probe had seen. Lower is better. Seeds are averaged, then lines take the median over a "
        "group's layers, and controls over all layers. Chance is the cost under the label frequencies alone. "
        f"The axis stops at {HIGHEST_SHOWN} times the uniform code."
    )
    sheet = Sheet("loss_by_size", "Loss against training size", caption, "loss (bits per label)", curves.probe)
    for model in curves.models:
        panels = sheet.add_row([final_panel_title(curves, model, task) for task in curves.tasks], curves.tasks)
        for axes, task in zip(panels, curves.tasks, strict=True):
            rows = blocks[blocks["task"] == task]
            wanted = (rows["checkpoint"] == finals[model, task]) | (rows["control"] == "untrained")
            _draw_panel(sheet, axes, rows[(wanted & (rows["model"] == model)) | rows["model"].isna()])
            cells = curves.cells[(curves.cells["task"] == task) & (curves.cells["control"] == "none")]
            uniform = math.log2(cells["n_classes"].iloc[0])
            draw_level(sheet, axes, "chance", uniform / cells["compression_prior"].mean())
            # One overconfident probe on a handful of rows would flatten every other line.
            axes.set_ylim(0, HIGHEST_SHOWN * uniform)
    yield sheet


def _draw_panel(sheet: Sheet, axes: Axes, blocks: pd.DataFrame) -> None:
    axes.set_xlabel("training rows (log scale)")
    if blocks.empty:
        return
    axes.set_xscale("log")
    ticks = log_ticks(blocks["train_rows"].min(), blocks["train_rows"].max())
    name_ticks(axes, ticks, [short_count(tick) for tick in ticks])
    # Cuts fall between groups of rows, so a block's size can differ with the seed.
    by_layer = blocks.groupby(["control", "layer_group", "layer", "block"], dropna=False)
    layers = by_layer[["train_rows", "loss"]].mean().reset_index()
    real = layers[layers["control"] == "none"]
    for group, style in GROUP_STYLES.items():
        if len(rows := real[real["layer_group"] == group]):
            axes.plot(*_median_by_block(rows), linewidth=1.4, **style)
            sheet.explain(group, Line2D([], [], **style), is_series=True)
    for control, rows in layers[layers["control"] != "none"].groupby("control"):
        draw_reference_curve(sheet, axes, str(control), *_median_by_block(rows))


def _median_by_block(layers: pd.DataFrame) -> tuple[list[float], list[float]]:
    by_block = layers.groupby("block")
    return by_block["train_rows"].median().tolist(), by_block["loss"].median().tolist()
