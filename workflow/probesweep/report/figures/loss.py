"""The cost of each block of the online code against the rows that its probe was trained on."""

import math

import pandas as pd

from probesweep.report.figures.panel import Panel
from probesweep.report.figures.profile import name_final_checkpoints
from probesweep.report.figures.sheet import Sheet
from probesweep.report.figures.style import GROUP_STYLES, REFERENCE_STYLES
from probesweep.report.figures.view import View
from probesweep.report.figures.x_axes import log_ticks
from probesweep.results.curves import ProbeCurves
from probesweep.results.timeline import short_count

HIGHEST_SHOWN = 1.5


def loss_by_training_size(view: View, curves: ProbeCurves) -> Sheet:
    caption = (
        "What a label costs in each block of the online code at the final checkpoint, against the rows "
        "that the probe had seen. Lower is better. Seeds are averaged, then lines take the median over a "
        "group's layers, and controls over all layers. Chance is the cost under the label frequencies alone. "
        f"The axis stops at {HIGHEST_SHOWN} times the uniform code."
    )
    sheet = Sheet(view, "Loss against training size", caption, curves.probe)
    name_final_checkpoints(sheet, curves)
    finals = {(m, task): curves.final_checkpoint(m, task) for m in curves.models for task in curves.tasks}
    names = view.families.own_names({"untrained", *filter(None, finals.values())})
    blocks = view.results.blocks(curves.probe, names)
    # The first block is sent with the uniform code, before there is any probe.
    blocks = blocks[blocks["train_rows"] > 0]
    blocks = view.pooled(blocks.assign(value=blocks["bits"] / blocks["rows"]).astype({"train_rows": float}))
    for model in curves.models if len(blocks) else ():
        sheet.new_row()
        for task in curves.tasks:
            label = view.label("loss", "loss (bits per label)")
            panel = sheet.add_panel([model, task], "loss", label, model=model, task=task)
            rows = blocks[blocks["task"] == task]
            wanted = (rows["checkpoint"] == finals[model, task]) | (rows["control"] == "untrained")
            _draw_panel(panel, rows[(wanted & (rows["model"] == model)) | rows["model"].isna()])
            cells = curves.cells[(curves.cells["task"] == task) & (curves.cells["control"] == "none")]
            uniform = math.log2(cells["n_classes"].iloc[0])
            panel.reference_level("chance", uniform / cells["compression_prior"].mean())
            # One overconfident probe on a handful of rows would flatten every other line.
            panel.axes.set_ylim(0, HIGHEST_SHOWN * uniform)
    return sheet


def _draw_panel(panel: Panel, blocks: pd.DataFrame) -> None:
    panel.x_label, panel.x_column = "training rows (log)", "train_rows"
    if blocks.empty:
        return
    panel.axes.set_xscale("log")
    panel.ticks = {
        tick: short_count(tick) for tick in log_ticks(blocks["train_rows"].min(), blocks["train_rows"].max())
    }
    # Cuts fall between groups of rows, so a block's size can differ with the seed.
    by_layer = blocks.groupby(["control", "layer_group", "layer", "block"], dropna=False)
    layers = by_layer[["train_rows", "value"]].mean().reset_index()
    real = layers[layers["control"] == "none"]
    for group, style in GROUP_STYLES.items():
        if len(rows := _median_by_block(real[real["layer_group"] == group])):
            panel.line(rows["train_rows"], rows, style, layer_group=group)
            panel.legend.name_series(group, style)
    for control, rows in layers[layers["control"].isin(REFERENCE_STYLES)].groupby("control"):
        rows = _median_by_block(rows)
        panel.reference_curve(str(control), rows["train_rows"], rows)


def _median_by_block(layers: pd.DataFrame) -> pd.DataFrame:
    return layers.groupby("block")[["train_rows", "value"]].median()
