"""Figures that set an intervention beside a probe, over training and over layers, and induction over training."""

import pandas as pd

from probesweep.report.figures.axis_ticks import set_layer_axis, set_time_axis
from probesweep.report.figures.chart import Chart
from probesweep.report.figures.colour_scale import LOWEST_EFFECT_TOP
from probesweep.report.figures.panel import INTERVAL, Panel, best_error_range, range_over_runs
from probesweep.report.figures.plot_data import PlotData, along_timeline, mean_over_runs
from probesweep.report.figures.style import BLUE, GREEN, INK, ORANGE, RED, Style
from probesweep.report.wording import METHOD_NAMES
from probesweep.results.curves import ProbeCurves, Timeline
from probesweep.results.interventions import ERASURE, INDUCTION, INTERCHANGE, InterventionTable, copy_with_interval

SECTION = "Interventions"
READABLE: Style = {"color": BLUE, "marker": "o"}
BEHAVIOUR: Style = {"color": GREEN, "marker": "s"}
USED: Style = {"color": RED, "marker": "D"}
METHOD_STYLES: dict[str, Style] = {
    "means": USED,
    "swap": {"color": ORANGE, "marker": "^", "linestyle": (0, (2, 1))},
    "random": {"color": INK, "linestyle": ":"},
}
ONSET: Style = {"color": INK, "linewidth": 0.8}
# The columns that are drawn for each intervention: its effect, and its behaviour with that one's chance level.
COLUMNS = {
    INTERCHANGE.name: ("log_odds", "accuracy", "accuracy_prior"),
    ERASURE.name: ("excess", "loss", "loss_uniform"),
}
CAPTIONS = {
    INTERCHANGE.name: "The shift in log-odds is how far the next word follows a vector taken from the other sentence.",
    ERASURE.name: "The excess loss is that from erasing the labels, less that from erasing shuffled labels.",
}


def values_of(data: PlotData, table: pd.DataFrame, column: str) -> pd.DataFrame:
    """A column as `value`, with `low` and `high`, and with a family's runs averaged."""
    return mean_over_runs(data.pooled(copy_with_interval(table, column)), "value")


def _highest(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return rows.sort_values("value", ascending=False, kind="stable").drop_duplicates(keys)


def three_curves(data: PlotData, curves: ProbeCurves, intervention: InterventionTable) -> Chart:
    caption = (
        "From the top: what a probe can read, how well the model does, and how much its prediction depends on it. "
        f"{CAPTIONS[intervention.name]} Each point is that of the best layer or place at its checkpoint, with that "
        "cell's own interval. An upright line marks an onset."
    )
    chart = Chart(data, f"Readable, behaviour and use by {intervention.name}", caption, curves.probe)
    table = data.results.cached_table(intervention.name)
    if table.empty:
        return chart
    effect, behaviour, chance = COLUMNS[intervention.name]
    effects = values_of(data, table, effect)
    behaviours = values_of(data, table, behaviour).drop_duplicates(["model", "task", "checkpoint"])
    for model in data.with_several_checkpoints(curves.models):
        chart.new_row()
        timeline = data.timelines[model]
        for task in curves.tasks:
            own = effects[(effects["model"] == model) & (effects["task"] == task)]
            if own.empty:
                continue
            keys = {"model": model, "task": task}
            panel = chart.add_scores_panel(curves, chart.title_of(model, task), y_group=task, **keys)
            probed = curves.metric.best_first(curves.layers(model, task)).drop_duplicates("checkpoint")
            _draw_curve(panel, probed, timeline, "readable", READABLE, "onset")
            panel.chance(curves.metric, {task: curves.chance[task]})

            label = data.metric_label(intervention.behaviour)
            panel = chart.add_panel([], behaviour, label, behaviour, below=True, probe=None, **keys)
            rows = behaviours[(behaviours["model"] == model) & (behaviours["task"] == task)]
            _draw_curve(
                panel,
                rows[rows.columns.difference([*intervention.place, "method"])],
                timeline,
                "behaviour",
                BEHAVIOUR,
                "behaviour_onset",
            )
            runs = data.families.runs_of(model)
            panel.reference_level(
                "chance", table.loc[table["model"].isin(runs) & (table["task"] == task), chance].mean()
            )

            label = data.metric_label(intervention.effect)
            panel = chart.add_panel([], effect, label, effect, below=True, probe=None, **keys)
            _draw_effects(panel, own, timeline)
    return chart


def _draw_effects(panel: Panel, rows: pd.DataFrame, timeline: Timeline) -> None:
    if "method" not in rows:
        _draw_curve(panel, _highest(rows, ["checkpoint"]), timeline, "used", USED, "use_onset")
    else:
        best = _highest(rows, ["checkpoint", "method"])
        for method, style in METHOD_STYLES.items():
            panel.legend.add_series(method, style, METHOD_NAMES[method])
            onset = "use_onset" if method == "means" else None
            _draw_curve(panel, best[best["method"] == method], timeline, method, style, onset)
    panel.include_y([0, LOWEST_EFFECT_TOP])


def _draw_curve(
    panel: Panel, rows: pd.DataFrame, timeline: Timeline, name: str, style: Style, kind: str | None
) -> None:
    """`kind` is that of the finding whose onset is marked."""
    data, model = panel.data, panel.keys["model"]
    set_time_axis(panel, [timeline])
    panel.legend.add_series(name, style)
    rows = along_timeline(rows, timeline)
    places = {column: rows[column].to_numpy() for column in ("layer", "region", "method") if column in rows}
    panel.line(rows["time"], rows, style, best_error_range(data, model, rows), None, **places)
    about = (kind, data.families.subject(model), panel.keys["task"], panel.keys["probe"])
    for found in data.findings:
        is_dated = found.verdict.startswith("learnt") and found.checkpoint in timeline.times
        if (found.kind, found.subject, found.task, found.probe) == about and is_dated:
            panel.axes.axvline(timeline.times[str(found.checkpoint)], **ONSET)
            panel.legend.add_series("onset", ONSET | {"linestyle": "none", "marker": "|", "markersize": 9})


def by_layer(data: PlotData, curves: ProbeCurves, intervention: InterventionTable) -> Chart:
    caption = (
        f"Each model's final checkpoint: the probe above, and the intervention below. {CAPTIONS[intervention.name]}"
    )
    chart = Chart(data, f"Readable and used, by layer and {intervention.name}", caption, curves.probe)
    table = data.results.cached_table(intervention.name)
    if intervention is INTERCHANGE:
        chart.caption_sentences.append("The method is the difference of means, at the last token, as probed.")
        table = table[table["ends_sentence"].astype(bool) & (table["method"] == "means")]
    if table.empty:
        return chart
    effect, _, _ = COLUMNS[intervention.name]
    effects = data.at_final_checkpoints(values_of(data, table, effect)).sort_values("layer", kind="stable")
    styles = chart.model_styles(list(effects["model"].unique()))
    for task in curves.tasks:
        of_task = effects[effects["task"] == task]
        if of_task.empty:
            continue
        above = chart.add_scores_panel(curves, [data.label(task)], task=task)
        label = data.metric_label(intervention.effect)
        below = chart.add_panel([], effect, label, effect, below=True, task=task, probe=None)
        for panel in (above, below):
            set_layer_axis(panel, [0, *of_task["layer"]])
        for model, style in styles.items():
            for panel, rows in ((above, curves.final_layers(model, task)), (below, of_task[of_task["model"] == model])):
                panel.line(rows["layer"], rows, style, best_error_range(data, model, rows), model=model)
        above.chance(curves.metric, {task: curves.chance[task]})
        below.include_y([0, LOWEST_EFFECT_TOP])
    return chart


def induction_over_training(data: PlotData) -> Chart:
    caption = (
        "Above, the score of the best head at each checkpoint. Below, by how many nats the loss drops from the first "
        "copy of a random sequence to the second."
    )
    chart = Chart(data, "Induction over training", caption, section=SECTION)
    table = data.results.cached_table(INDUCTION.name)
    # Each run has its best head in another place, so it is chosen before a family's runs are averaged.
    best = _highest(table.assign(value=table["score"]), ["model", "checkpoint"]).drop(columns=["layer", "head"])
    models = data.with_several_checkpoints(
        model for model in data.pooled(best)["model"].unique() if model in data.timelines
    )
    if not models:
        return chart
    timelines = data.shared_timelines(models)
    styles = chart.model_styles(models)
    for column, metric in (("score", INDUCTION.effect), ("loss_drop", INDUCTION.behaviour)):
        panel = chart.add_panel([], metric.name, data.metric_label(metric), below=bool(chart.rows))
        set_time_axis(panel, timelines.values())
        rows = values_of(data, best, column)
        for model, style in styles.items():
            curve = along_timeline(rows[rows["model"] == model], timelines[model])
            panel.line(curve["time"], curve, style, range_over_runs(data, model) or INTERVAL, model=model)
        panel.include_y([0, LOWEST_EFFECT_TOP])
    return chart
