"""Models together in one panel: a probe's score, and pair accuracy beside it."""

from collections.abc import Mapping, Sequence

import pandas as pd

from probesweep.report.figures.dots import Dots, draw_dots
from probesweep.report.figures.layers import in_time, uncertainty
from probesweep.report.figures.panel import INTERVAL, Panel, Spread, over_runs
from probesweep.report.figures.sheet import Sheet
from probesweep.report.figures.style import INK, Style, series_style
from probesweep.report.figures.view import View, mean_over_runs
from probesweep.report.figures.x_axes import draw_time_axis
from probesweep.results.curves import ProbeCurves
from probesweep.results.timeline import Timeline

BEST_LAYER = "Each model is shown at its layer that ends highest on the task, which the saved data names."
ONE_CHECKPOINT = "A model with one checkpoint is a level line."
PAIR_CHANCE = 0.5
# A masked model has this scoring beside its plain one.
WORD_SCORING = "pll_word_l2r"
SCORING_STYLES: dict[str, Style] = {WORD_SCORING: {"linestyle": (0, (2, 1)), "markerfacecolor": "white"}}


def models_over_training(view: View, curves: ProbeCurves) -> Sheet:
    sheet = Sheet(view, "Models over training", f"A panel per task. {BEST_LAYER}", curves.probe)
    if len(curves.models) > 1 and view.over_training(curves.models):
        timelines, styles = _name_models(sheet, curves)
        for task in curves.tasks:
            _draw_best_layers(sheet.add_scores_panel(curves, [task], task=task), curves, task, timelines, styles)
    return sheet


def pair_accuracy(view: View, curves: ProbeCurves) -> Sheet:
    caption = (
        "Pair accuracy is how often the model itself gives the good sentence of a pair the higher score. "
        f"The probe's score is what its vectors encode. {BEST_LAYER}"
    )
    sheet = Sheet(view, "Pair accuracy beside the probe", caption, curves.probe)
    pairs = view.pooled(view.results.pair_accuracy).rename(columns={"accuracy_low": "low", "accuracy_high": "high"})
    pairs = mean_over_runs(pairs[pairs["model"].isin(curves.models)], "accuracy")
    tasks = [task for task in curves.tasks if (pairs["task"] == task).any()]
    if not tasks:
        return sheet
    timelines, styles = _name_models(sheet, curves)
    if (pairs["scoring"] == WORD_SCORING).any():
        look = {"color": INK, "marker": "o"} | SCORING_STYLES[WORD_SCORING]
        sheet.legend.name_series(WORD_SCORING, look, "left to right within words")
    if not timelines:
        _draw_final(sheet, curves, pairs, tasks, styles)
        return sheet
    for task in tasks:
        above = sheet.add_panel([task], "pair_accuracy", _pair_label(view), same_y="pairs", task=task, probe=None)
        draw_time_axis(above, timelines.values())
        for (model, scoring), rows in _by_scoring(pairs[pairs["task"] == task]).items():
            spread = over_runs(view, model) or INTERVAL
            style = styles[model] | SCORING_STYLES.get(scoring, {})
            _draw_model(above, model, rows, timelines, style, spread, scoring=scoring)
        above.chance("accuracy", {task: PAIR_CHANCE})
        _draw_best_layers(sheet.add_scores_panel(curves, [], below=True, task=task), curves, task, timelines, styles)
    return sheet


def model_styles(sheet: Sheet, models: Sequence[str]) -> dict[str, Style]:
    """A model looks the same in every figure."""
    styles = {model: series_style(index) for index, model in enumerate(sheet.view.timelines) if model in models}
    for model, style in styles.items():
        sheet.legend.name_series(model, style)
    return styles


def _name_models(sheet: Sheet, curves: ProbeCurves) -> tuple[dict[str, Timeline], dict[str, Style]]:
    timelines = sheet.view.shared_timelines(sheet.view.over_training(curves.models))
    if 0 < len(timelines) < len(curves.models):
        sheet.remarks.append(ONE_CHECKPOINT)
    return timelines, model_styles(sheet, curves.models)


def _pair_label(view: View) -> str:
    return view.label("pair_accuracy", "pair accuracy")


def _by_scoring(pairs: pd.DataFrame) -> dict[tuple[str, str], pd.DataFrame]:
    return {(str(model), str(how)): rows for (model, how), rows in pairs.groupby(["model", "scoring"], sort=False)}


def _best_layer(view: View, curves: ProbeCurves, model: str, task: str) -> pd.DataFrame:
    """Its rows at every checkpoint. Where the user chose layers, it is the best of those."""
    final, rows = curves.final_layers(model, task), curves.layers(model, task)
    if (chosen := final["layer"].isin(view.options.layers)).any():
        final = final[chosen]
    return rows[rows["layer"].isin(final.nlargest(1, "value")["layer"])]


def _draw_best_layers(
    panel: Panel, curves: ProbeCurves, task: str, timelines: Mapping[str, Timeline], styles: Mapping[str, Style]
) -> None:
    draw_time_axis(panel, timelines.values())
    for model, style in styles.items():
        if len(rows := _best_layer(panel.view, curves, model, task)):
            spread = uncertainty(panel.view, model, rows)
            _draw_model(panel, model, rows, timelines, style, spread, layer=rows["layer"].iloc[0])
    panel.task_levels(curves, task)


def _draw_model(
    panel: Panel,
    model: str,
    rows: pd.DataFrame,
    timelines: Mapping[str, Timeline],
    style: Style,
    spread: Spread | None,
    **keys: object,
) -> None:
    if model in timelines:
        rows = in_time(rows, timelines[model])
        panel.line(rows["time"], rows, style, spread, None, model=model, **keys)
    else:
        panel.level(rows[rows["checkpoint"] == panel.view.timelines[model].final], style, spread, model=model, **keys)


def _draw_final(
    sheet: Sheet, curves: ProbeCurves, pairs: pd.DataFrame, tasks: list[str], styles: Mapping[str, Style]
) -> None:
    """With no training to follow, a row per task."""
    view = sheet.view
    series = [
        Dots(
            rows,
            styles[model] | SCORING_STYLES.get(how, {}),
            over_runs(view, model) or INTERVAL,
            {"model": model, "scoring": how},
        )
        for (model, how), rows in _by_scoring(pairs[pairs["checkpoint"] != "untrained"]).items()
    ]
    left = sheet.add_panel([], "pair_accuracy", "", probe=None)
    left.x_label = _pair_label(view)
    draw_dots(left, tasks, series, dict.fromkeys(tasks, PAIR_CHANCE))
    series = []
    for model, style in styles.items():
        rows = pd.concat([_best_layer(view, curves, model, task) for task in tasks])
        series.append(Dots(rows, style, uncertainty(view, model, rows), {"model": model}))
    right = sheet.add_panel([], curves.metric, "")
    right.x_label = view.metric_label(curves.metric)
    draw_dots(right, tasks, series, curves.chance)
