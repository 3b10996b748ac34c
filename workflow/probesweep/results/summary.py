"""The tables that summarise the scores: summary.parquet, layer_groups.parquet and comparison.parquet."""

import itertools
import math
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from probesweep.probes.probe_input import Floats
from probesweep.probes.variance import LEVEL
from probesweep.products.probe_scores import CELL_COLUMNS
from probesweep.results.course import p_value_of_rise
from probesweep.results.curves import ProbeCurves, quartiles_over_layers, timelines
from probesweep.results.gains import scatter
from probesweep.results.metrics import F1_WEIGHTED, HELD_OUT_METRICS, SCORE_METRICS, Metric, tested_metrics
from probesweep.results.schema import table_from_rows
from probesweep.results.score_grid import TIME_COLUMNS, ScoreGrid

SUMMARY_COLUMNS = {
    **dict.fromkeys(["study", "model", "task", "probe", "probe_kind", "layer_group", "metric"], str),
    "checkpoints": int,
    "trend": str,
    "noise": float,
    "chance": float,
    "first": float,
    "first_checkpoint": str,
    "peak": float,
    "peak_checkpoint": str,
    "peak_step": int,
    "peak_tokens": int,
    "gain": float,
    "checkpoint_to_50": str,
    "step_to_50": int,
    "tokens_to_50": int,
    "checkpoint_to_90": str,
    "step_to_90": int,
    "tokens_to_90": int,
    "final": float,
    "final_checkpoint": str,
    "fall_from_peak": float,
    "best_layer": int,
    "best_layer_value": float,
    "margin_chance": float,
    "margin_shuffled_labels": float,
    "margin_bag_of_words": float,
    "margin_untrained": float,
}

GROUP_COLUMNS = {name: kind for name, kind in CELL_COLUMNS.items() if name not in ("layer", "seed")}
LAYER_GROUP_COLUMNS = GROUP_COLUMNS | {"metric": str, "median": float, "q1": float, "q3": float, "layers_counted": int}

COMPARISON_KEYS = ["study", "model", "checkpoint", "layer", "n_layers", "probe", "task"]
COMPARISON_COLUMNS = {
    **{name: CELL_COLUMNS[name] for name in COMPARISON_KEYS},
    "seeds": int,
    **{metric.name + suffix: float for metric in HELD_OUT_METRICS for suffix in ("", "_fold_sd", "_seed_sd")},
}


def summary_table(probes: list[ProbeCurves], grids: list[ScoreGrid]) -> pa.Table:
    """A row for each layer group's curve over training. `probes` have the metric shown, and `grids` the one tested."""
    tested = {(grid.runs[0], grid.task, grid.curves.probe): grid for grid in grids}
    models = dict.fromkeys(model for curves in probes for model in curves.timelines)
    tasks = dict.fromkeys(task for curves in probes for task in curves.tasks)
    rows = []
    for model, task, curves in itertools.product(models, tasks, probes):
        for group in curves.layer_groups(model):
            if len(curves.curve(model, task, group)):
                rows.append(_summary_row(curves, tested[model, task, curves.probe], group))
    return table_from_rows(rows, SUMMARY_COLUMNS)


def _summary_row(curves: ProbeCurves, grid: ScoreGrid, group: str) -> dict[str, Any]:
    model, task = grid.runs[0], grid.task
    curve = curves.curve(model, task, group)
    checkpoint = curve["checkpoint"].iloc[-1]
    final = curve["median"].iloc[-1]
    layers = curves.layers(model, task)
    layers = layers[(layers["checkpoint"] == checkpoint) & (layers["layer_group"] == group)]
    best = layers.iloc[int(layers["value"].argmax())]
    in_group = np.isin(grid.layers, layers["layer"].astype(int))
    tested = grid.part(in_group, grid.times["checkpoint"].isin(curve["checkpoint"]).to_numpy())
    shuffled = curves.curve(model, task, group, "shuffled_labels")
    return {
        "study": curves.study,
        "model": model,
        "task": task,
        "probe": curves.probe,
        "probe_kind": curves.kind,
        "layer_group": group,
        "metric": curves.metric.name,
        **_trend_columns(curve, curves.metric, curves.chance[task], tested),
        "final": final,
        "final_checkpoint": checkpoint,
        "best_layer": best["layer"],
        "best_layer_value": best["value"],
        "chance": curves.chance[task],
        "margin_chance": final - curves.chance[task],
        "margin_shuffled_labels": final - _only_median(shuffled[shuffled["checkpoint"] == checkpoint]),
        "margin_bag_of_words": final - curves.bag_of_words.get(task, math.nan),
        "margin_untrained": final - _only_median(curves.curve(model, task, group, "untrained")),
    }


def _trend(values: Floats, metric: Metric, chance: float, tested: ScoreGrid) -> str:
    """A change must be clear in the group's median `values`, and significant in one of its layers."""
    if len(values) == 1:
        return "single"
    # A change below chance reflects the probe's calibration, and not what the model encodes.
    rises, falls = (metric.clearly_better(values.max(), np.fmax(end, chance)) for end in (values[0], values[-1]))
    gains = tested.gains.with_scatter_if_needed()
    if not gains.estimate.tested:
        return "untested" if rises or falls else "flat"
    falls = falls and p_value_of_rise(gains[:, ::-1]) < LEVEL
    if rises and p_value_of_rise(gains) < LEVEL:
        return "rises_then_falls" if falls else "rises"
    return "falls" if falls else "flat"


def _noise(values: Floats, metric: Metric, tested: ScoreGrid) -> float:
    """The standard deviation of a point; for a compression, that of its logarithm."""
    if metric.from_code and (logs := tested.scores.log_estimate()).tested:
        layers = len(tested.layers)
        variance = (np.nanmean(logs.deviations, axis=0) ** 2).sum(axis=-1) + np.nanmean(logs.noise.value) / layers
        return math.sqrt(variance.mean())
    if len(values) < 3:
        return math.nan
    return math.sqrt(scatter(np.log(values) if metric.from_code else values).value)


def _trend_columns(curve: pd.DataFrame, metric: Metric, chance: float, tested: ScoreGrid) -> dict[str, Any]:
    """The columns that describe how the curve changes. A flat curve gets no times."""
    values = curve["median"].to_numpy(dtype=float)
    shape = _trend(values, metric, chance, tested)
    row: dict[str, Any] = {
        "checkpoints": len(values),
        "trend": shape,
        "noise": None if shape == "single" else _noise(values, metric, tested),
        "first": values[0],
        "first_checkpoint": curve["checkpoint"].iloc[0],
        "peak": values.max(),
    }
    if shape in ("single", "flat"):
        return row
    row |= {f"peak_{name}": curve[name].iloc[int(values.argmax())] for name in TIME_COLUMNS}
    row["fall_from_peak"] = values.max() - values[-1]
    if shape != "falls" and metric.clearly_better(values.max(), np.fmax(values[0], chance)):
        row["gain"] = values.max() - values[0]
        for percent in (50, 90):
            # Rounded, so that floating-point error does not miss a point that is exactly on the threshold.
            reached = np.round(100 * (values - values[0]) / row["gain"], 9) >= percent
            row |= {f"{name}_to_{percent}": curve[name].iloc[int(reached.argmax())] for name in TIME_COLUMNS}
    return row


def _only_median(curve: pd.DataFrame) -> float:
    return float(curve["median"].item()) if len(curve) else math.nan


def layer_group_table(scores: pd.DataFrame) -> pd.DataFrame:
    """Average each layer over seeds, then take quartiles over each group's layers."""
    keys = list(GROUP_COLUMNS)
    metrics = [metric.name for metric in SCORE_METRICS]
    layers = scores.groupby([*keys, "layer"], dropna=False, sort=False)[metrics].mean().reset_index()
    tables = [
        quartiles_over_layers(layers, keys, metric).assign(metric=metric)
        for metric in metrics
        if layers[metric].notna().any()
    ]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=list(LAYER_GROUP_COLUMNS))


def comparison_table(scores: pd.DataFrame, folds: pd.DataFrame) -> pd.DataFrame:
    """Cross-validated scores of each model, at its last checkpoint and deepest probed layer."""
    real = scores[scores["control"] == "none"]
    # The checkpoint is chosen per model, so that an unfinished cell leaves a gap and not an earlier score.
    final = real["model"].map({model: line.final for model, line in timelines(scores).items()})
    deepest = real.groupby("model")["layer"].transform("max")
    is_cross_validated = tested_metrics(real) == F1_WEIGHTED.name
    cells = real[is_cross_validated & (real["checkpoint"] == final) & (real["layer"] == deepest)]
    if cells.empty:
        return pd.DataFrame(columns=list(COMPARISON_COLUMNS))

    metrics = [metric.name for metric in HELD_OUT_METRICS]
    with_seed = [*COMPARISON_KEYS, "seed"]
    fold_sd = folds[folds["control"] == "none"].groupby(with_seed)[metrics].std().add_suffix("_fold_sd")
    over_seeds = cells.join(fold_sd, on=with_seed).groupby(COMPARISON_KEYS, sort=False)
    table = over_seeds[[*metrics, *fold_sd.columns]].mean()
    table = table.join(over_seeds[metrics].std().add_suffix("_seed_sd")).assign(seeds=over_seeds.size())
    return table.reset_index()
