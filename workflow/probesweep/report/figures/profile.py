"""The score of each layer at the final checkpoint."""

from matplotlib.lines import Line2D

from probesweep.report.figures.panel import INTERVAL, Panel, floats, over_runs, over_seeds
from probesweep.report.figures.sheet import Sheet
from probesweep.report.figures.style import BLUE, RED, Style
from probesweep.report.figures.view import View
from probesweep.report.figures.x_axes import draw_layer_axis
from probesweep.results.curves import ProbeCurves

TRAINED: Style = {"color": BLUE, "marker": "o"}
FAILED: Style = {"color": RED, "marker": "x", "markersize": 5.5, "linestyle": "none", "zorder": 4}


def has_several_layers(curves: ProbeCurves) -> bool:
    return bool((curves.cells.groupby("model")["layer"].nunique() > 1).any())


def name_final_checkpoints(sheet: Sheet, curves: ProbeCurves) -> None:
    finals = {
        sheet.view.label(model): dict.fromkeys(curves.final_checkpoint(model, t) or "unfinished" for t in curves.tasks)
        for model in curves.models
    }
    named = "; ".join(f"{model}, {' or '.join(names)}" for model, names in finals.items())
    sheet.remarks.append(f"Final checkpoints: {named}.")


def layer_profile(view: View, curves: ProbeCurves) -> Sheet:
    caption = (
        "Each layer at the model's final checkpoint, as the mean over seeds. Layer 0 is the embedding layer. "
        "A cross marks a layer where the probe did not beat the label frequencies, with one seed or more."
    )
    sheet = Sheet(view, "Profile over layers", caption, curves.probe)
    name_final_checkpoints(sheet, curves)
    if (curves.cells["control"] == "control_task").any():
        sheet.remarks.append("The control task gives each word type a fixed random label: it shows word identity.")
    for model in curves.models if has_several_layers(curves) else ():
        sheet.new_row()
        for task in curves.tasks:
            panel = sheet.add_scores_panel(curves, [model, task], same_y=task, model=model, task=task)
            _draw_panel(panel, curves, model, task)
    return sheet


def _draw_panel(panel: Panel, curves: ProbeCurves, model: str, task: str) -> None:
    layers = curves.final_layers(model, task)
    draw_layer_axis(panel, layers["layer"])
    runs = over_runs(panel.view, model)
    panel.line(layers["layer"], layers, TRAINED, runs or INTERVAL, None if runs else over_seeds(panel.view, model))
    panel.legend.name_series("final checkpoint", TRAINED)
    if len(failed := layers[layers["failed"]]):
        panel.axes.plot(floats(failed["layer"]), floats(failed["value"]), **FAILED)
        panel.legend.notes.setdefault("probe did not learn", Line2D([], [], **FAILED))
    for control in ("control_task", "shuffled_labels", "untrained"):
        other = curves.final_layers(model, task, control)
        panel.reference_curve(control, other["layer"], other)
    if curves.metric == "compression":
        cells = curves.rows(model, task)
        panel.reference_level(
            "given", cells["compression_given"][cells["checkpoint"].isin(layers["checkpoint"])].mean()
        )
    panel.task_levels(curves, task)
