"""What the vectors look like, and how they move: geometry and drift."""

from collections.abc import Mapping

import pandas as pd

from probesweep.report.figures.layers import draw_layers, layer_styles
from probesweep.report.figures.models import model_styles
from probesweep.report.figures.panel import Panel, over_runs
from probesweep.report.figures.sheet import Sheet
from probesweep.report.figures.view import View, mean_over_runs
from probesweep.report.figures.x_axes import draw_layer_axis

SECTION = "Geometry and drift"
GEOMETRY = {"offset": "offset", "effective_rank": "effective rank", "mean_cosine": "mean cosine"}
DRIFT = {
    "cka_previous": "CKA to previous",
    "cka_final": "CKA to final",
    "angle_previous": "turn from previous (°)",
    "angle_final": "turn from final (°)",
}
GEOMETRY_CAPTION = (
    "The offset is the length of the mean vector over the spread around it. A probe that does not centre its "
    "vectors can fail to train where it is large. The effective rank counts the directions that the vectors use."
)
DRIFT_CAPTION = (
    "Linear CKA is 1 where the vectors are the same up to rotation and scale. The turn is the mean principal "
    "angle between the ridge probe's subspaces. A comparison with the previous checkpoint also depends on how "
    "far back that lies."
)


def geometry_profile(view: View) -> Sheet:
    caption = f"Each layer at each model's final checkpoint. {GEOMETRY_CAPTION}"
    sheet = Sheet(view, "Geometry over layers", caption, section=SECTION)
    table = view.pooled(view.results.geometry)
    finals = {model: timeline.final for model, timeline in view.timelines.items()}
    table = table[table["checkpoint"] == table["model"].map(finals)].sort_values("layer", kind="stable")
    styles = model_styles(sheet, list(table["model"].unique()))
    for task, rows in table.groupby("task", sort=False):
        for measure, panel in _add_stack(sheet, GEOMETRY, [str(task)], task=task).items():
            draw_layer_axis(panel, rows["layer"].unique())
            means = mean_over_runs(rows, measure)
            for model, style in styles.items():
                curve = means[means["model"] == model]
                panel.line(curve["layer"], curve, style, over_runs(view, model), model=model)
    return sheet


def geometry(view: View, model: str) -> Sheet:
    sheet = Sheet(view, "Geometry over training", GEOMETRY_CAPTION, section=SECTION)
    return _over_training(sheet, view.results.geometry, GEOMETRY, model)


def drift(view: View, model: str) -> Sheet:
    sheet = Sheet(view, "Drift over training", DRIFT_CAPTION, section=SECTION)
    return _over_training(sheet, view.results.drift, DRIFT, model)


def _over_training(sheet: Sheet, table: pd.DataFrame, measures: Mapping[str, str], model: str) -> Sheet:
    view = sheet.view
    table = view.pooled(table)
    table = table[table["model"] == model]
    measures = {measure: label for measure, label in measures.items() if table[measure].notna().any()}
    styles = layer_styles(sheet, view.chosen_layers(table["layer"]))
    for task, rows in table.groupby("task", sort=False):
        for measure, panel in _add_stack(sheet, measures, [model, str(task)], model=model, task=task).items():
            draw_layers(panel, mean_over_runs(rows, measure), view.timelines[model], styles, over_runs(view, model))
    return sheet


def _add_stack(sheet: Sheet, measures: Mapping[str, str], title: list[str], **keys: object) -> dict[str, Panel]:
    return {
        measure: sheet.add_panel(title, measure, sheet.view.label(measure, label), measure, place > 0, **keys)
        for place, (measure, label) in enumerate(measures.items())
    }
