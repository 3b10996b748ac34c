"""Figures of each model's final checkpoint: the score of each layer, and the loss against the training size."""

import math

import pandas as pd
from matplotlib.lines import Line2D

from probesweep.report.figures.axis_ticks import set_depth_axis, set_layer_axis, set_log_ticks
from probesweep.report.figures.chart import Chart
from probesweep.report.figures.panel import INTERVAL, Panel, best_error_range, floats, range_over_runs, range_over_seeds
from probesweep.report.figures.plot_data import PlotData
from probesweep.report.figures.style import BLUE, GROUP_STYLES, RED, REFERENCE_STYLES, Style
from probesweep.results.curves import ProbeCurves
from probesweep.results.metrics import ACCURACY, COMPRESSION, F1_WEIGHTED

TRAINED: Style = {"color": BLUE, "marker": "o"}
FAILED: Style = {"color": RED, "marker": "x", "markersize": 5.5, "linestyle": "none", "zorder": 4}
MODEL_CONTROLS = ("control_task", "shuffled_labels", "untrained")
HIGHEST_LOSS_SHOWN = 1.5  # times the uniform code


def has_several_layers(curves: ProbeCurves) -> bool:
    return bool((curves.cells.groupby("model")["layer"].nunique() > 1).any())


def _name_final_checkpoints(chart: Chart, curves: ProbeCurves) -> None:
    models = []
    for model in curves.models:
        finals = dict.fromkeys(curves.final_checkpoint(model, task) for task in curves.tasks)
        times = [chart.data.checkpoint_label(model, final) if final else "unfinished" for final in finals]
        models.append(f"{chart.data.model_label(model)}, {' or '.join(times)}")
    chart.caption_sentences.append(f"Final checkpoints: {'; '.join(models)}.")


def layer_profile(data: PlotData, curves: ProbeCurves) -> Chart:
    """With several models, they share a panel for each task."""
    if len(curves.models) == 1:
        return _profile_of_each_model(data, curves, "Profile over layers")
    caption = (
        "Each layer at the model's final checkpoint, as the mean over seeds. Relative depth is the layer's number over "
        "the model's number of layers, so 0 is the embedding layer. Controls have their model's colour."
    )
    chart = Chart(data, "Profile over layers", caption, curves.probe)
    if not has_several_layers(curves):
        return chart
    _name_final_checkpoints(chart, curves)
    chart.caution_of_widths(curves.cells)
    styles = chart.model_styles(curves.models)
    depths = curves.cells.groupby("model")["n_layers"].first()
    for task in curves.tasks:
        panel = chart.add_scores_panel(curves, [data.label(task)], task=task)
        set_depth_axis(panel)
        for model, style in styles.items():
            layers = curves.final_layers(model, task)
            band = best_error_range(data, model, layers)
            panel.line(
                layers["layer"] / depths[model], layers, style, band, model=model, layer=layers["layer"].to_numpy()
            )
            for control in MODEL_CONTROLS:
                rows = curves.final_layers(model, task, control)
                keys = {"model": model, "layer": rows["layer"].to_numpy()}
                panel.reference_curve(control, rows["layer"] / depths[model], rows, style["color"], **keys)
        panel.task_baselines(curves, task)
    return chart


def layer_profile_by_model(data: PlotData, curves: ProbeCurves) -> Chart:
    """With a single model, `layer_profile` is this figure."""
    title = "Profile over layers, a model at a time"
    chart = _profile_of_each_model(data, curves, title) if len(curves.models) > 1 else Chart(data, title, "")
    chart.secondary = True
    return chart


def _profile_of_each_model(data: PlotData, curves: ProbeCurves, title: str) -> Chart:
    measure = data.metric_label(ACCURACY if curves.tested_metric is F1_WEIGHTED else curves.tested_metric)
    caption = (
        "Each layer at the model's final checkpoint, as the mean over seeds. Layer 0 is the embedding layer. "
        f"A cross marks a layer whose {measure} is no better than chance, for at least one seed or run."
    )
    chart = Chart(data, title, caption, curves.probe)
    _name_final_checkpoints(chart, curves)
    if (curves.cells["control"] == "control_task").any():
        chart.caption_sentences.append(
            "The control task gives each word type a fixed random label, so it measures word identity."
        )
    if not has_several_layers(curves):
        return chart
    for model in curves.models:
        chart.new_row()
        for task in curves.tasks:
            panel = chart.add_scores_panel(curves, chart.title_of(model, task), y_group=task, model=model, task=task)
            _draw_profile(panel, curves, model, task)
    return chart


def _draw_profile(panel: Panel, curves: ProbeCurves, model: str, task: str) -> None:
    layers = curves.final_layers(model, task)
    set_layer_axis(panel, layers["layer"])
    runs = range_over_runs(panel.data, model)
    panel.line(
        layers["layer"], layers, TRAINED, runs or INTERVAL, None if runs else range_over_seeds(panel.data, model)
    )
    panel.legend.add_series("final checkpoint", TRAINED)
    failed = layers[layers["failed"]]
    if len(failed):
        panel.axes.plot(floats(failed["layer"]), floats(failed["value"]), **FAILED)
        panel.legend.notes.setdefault("no better than chance", Line2D([], [], **FAILED))
    for control in MODEL_CONTROLS:
        other = curves.final_layers(model, task, control)
        panel.reference_curve(control, other["layer"], other)
    if curves.metric == COMPRESSION:
        cells = curves.rows(model, task)
        final = cells[cells["checkpoint"].isin(layers["checkpoint"])]
        panel.reference_level("given", final["compression_given"].mean())
    panel.task_baselines(curves, task)


def loss_by_training_size(data: PlotData, curves: ProbeCurves) -> Chart:
    caption = (
        "The cost of a label in each block of the online code at the final checkpoint, against the rows "
        "that the probe was trained on. Lower is better. Seeds are averaged, then lines take the median over a "
        "group's layers, and controls over all layers. Chance is the mean cost of a code that learns only the "
        f"label frequencies. The axis stops at {HIGHEST_LOSS_SHOWN} times the uniform code."
    )
    chart = Chart(data, "Loss against training size", caption, curves.probe)
    _name_final_checkpoints(chart, curves)
    finals = {(model, task): curves.final_checkpoint(model, task) for model in curves.models for task in curves.tasks}
    names = data.families.with_runs_names({"untrained", *filter(None, finals.values())})
    blocks = data.results.blocks(curves.probe, names)
    # The first block is coded uniformly, before any probe is trained.
    blocks = blocks[blocks["train_rows"] > 0]
    blocks = data.pooled(blocks.assign(value=blocks["bits"] / blocks["rows"]).astype({"train_rows": float}))
    if blocks.empty or not curves.makes_code:
        return chart
    for model in curves.models:
        chart.new_row()
        for task in curves.tasks:
            label = data.label("loss", "loss (bits per label)")
            panel = chart.add_panel(chart.title_of(model, task), "loss", label, model=model, task=task)
            rows = blocks[blocks["task"] == task]
            wanted = (rows["checkpoint"] == finals[model, task]) | (rows["control"] == "untrained")
            _draw_losses(panel, rows[(wanted & (rows["model"] == model)) | rows["model"].isna()])
            cells = curves.cells[(curves.cells["task"] == task) & (curves.cells["control"] == "none")]
            uniform = math.log2(cells["n_classes"].iloc[0])
            panel.reference_level("chance", uniform / COMPRESSION.chance(cells, curves.labels).mean())
            # One overconfident probe on a handful of rows would flatten every other line.
            panel.axes.set_ylim(0, HIGHEST_LOSS_SHOWN * uniform)
    return chart


def _draw_losses(panel: Panel, blocks: pd.DataFrame) -> None:
    panel.x_label = "training rows (log)"
    panel.x_column = "train_rows"
    if blocks.empty:
        return
    panel.axes.set_xscale("log")
    set_log_ticks(panel.axes, blocks["train_rows"].min(), blocks["train_rows"].max())
    # Blocks end between groups of rows, so a block's size can differ with the seed.
    by_layer = blocks.groupby(["control", "layer_group", "layer", "block"], dropna=False)
    layers = by_layer[["train_rows", "value"]].mean().reset_index()
    real = layers[layers["control"] == "none"]
    for group, style in GROUP_STYLES.items():
        rows = _median_by_block(real[real["layer_group"] == group])
        if len(rows):
            panel.line(rows["train_rows"], rows, style, layer_group=group)
            panel.legend.add_series(group, style)
    for control, rows in layers[layers["control"].isin(REFERENCE_STYLES)].groupby("control"):
        rows = _median_by_block(rows)
        panel.reference_curve(str(control), rows["train_rows"], rows)


def _median_by_block(layers: pd.DataFrame) -> pd.DataFrame:
    return layers.groupby("block")[["train_rows", "value"]].median()
