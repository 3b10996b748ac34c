"""The tables that summarise the scores: summary.parquet, layer_groups.parquet and comparison.parquet."""

import itertools
import math
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from probesweep.results.curves import ProbeCurves, quartiles_over_layers, timelines
from probesweep.results.metrics import HELD_OUT_METRICS, SCORE_METRICS, makes_code
from probesweep.results.replicates import ScoreArrays, row_indices
from probesweep.results.schema import CELL_KEYS, REAL, TEXT, WHOLE
from probesweep.results.trend import LearningCurve

SUMMARY_SCHEMA = pa.schema(
    [
        *((name, TEXT) for name in ("study", "model", "task", "probe", "probe_kind", "layer_group", "metric")),
        ("checkpoints", WHOLE),
        ("trend", TEXT),
        ("noise", REAL),
        ("chance", REAL),
        ("first", REAL),
        ("first_checkpoint", TEXT),
        ("peak", REAL),
        ("peak_checkpoint", TEXT),
        ("peak_step", WHOLE),
        ("peak_tokens", WHOLE),
        ("gain", REAL),
        ("checkpoint_to_50", TEXT),
        ("step_to_50", WHOLE),
        ("tokens_to_50", WHOLE),
        ("checkpoint_to_90", TEXT),
        ("step_to_90", WHOLE),
        ("tokens_to_90", WHOLE),
        ("final", REAL),
        ("final_checkpoint", TEXT),
        ("fall_from_peak", REAL),
        ("best_layer", WHOLE),
        ("best_layer_value", REAL),
        ("margin_chance", REAL),
        ("margin_shuffled_labels", REAL),
        ("margin_bag_of_words", REAL),
        ("margin_untrained", REAL),
    ]
)
TIME_COLUMNS = ("checkpoint", "step", "tokens")

GROUP_FIELDS = [(name, kind) for name, kind in CELL_KEYS if name not in ("layer", "seed")]
LAYER_GROUPS_SCHEMA = pa.schema(
    [*GROUP_FIELDS, ("metric", TEXT), ("median", REAL), ("q1", REAL), ("q3", REAL), ("layers_counted", WHOLE)]
)

COMPARISON_KEYS = ["study", "model", "checkpoint", "layer", "n_layers", "probe", "task"]
COMPARISON_SCHEMA = pa.schema(
    [
        *((name, dict(CELL_KEYS)[name]) for name in COMPARISON_KEYS),
        ("seeds", WHOLE),
        *((metric.name + suffix, REAL) for metric in HELD_OUT_METRICS for suffix in ("", "_fold_sd", "_seed_sd")),
    ]
)


def table_from_rows(rows: list[dict[str, Any]], schema: pa.Schema) -> pa.Table:
    """NaN becomes null."""
    without_nan = []
    for row in rows:
        without_nan.append({name: value for name, value in row.items() if not pd.isna(value)})
    return pa.Table.from_pylist(without_nan, schema)


def summary_table(probes: list[ProbeCurves], arrays: ScoreArrays) -> pa.Table:
    """A row for each layer group's curve over training."""
    models = dict.fromkeys(model for curves in probes for model in curves.timelines)
    tasks = dict.fromkeys(task for curves in probes for task in curves.tasks)
    rows = []
    for model, task, curves in itertools.product(models, tasks, probes):
        for group in curves.layer_groups(model):
            if len(curves.curve(model, task, group)):
                rows.append(_summary_row(curves, arrays, model, task, group))
    return table_from_rows(rows, SUMMARY_SCHEMA)


def _summary_row(curves: ProbeCurves, arrays: ScoreArrays, model: str, task: str, group: str) -> dict[str, Any]:
    curve = curves.curve(model, task, group)
    checkpoint = curve["checkpoint"].iloc[-1]
    final = curve["median"].iloc[-1]
    layers = curves.layers(model, task)
    layers = layers[(layers["checkpoint"] == checkpoint) & (layers["layer_group"] == group)]
    best = layers.iloc[int(layers["value"].argmax())]
    cells = curves.rows(model, task)
    rows = row_indices(cells[cells["layer_group"] == group], layer=None, checkpoint=curve["checkpoint"], seed=None)
    tested = LearningCurve(arrays.take(rows, curves.metric).averaged(), curves.metric.name, curves.chance[task])
    shuffled = curves.curve(model, task, group, "shuffled_labels")
    return {
        "study": curves.study,
        "model": model,
        "task": task,
        "probe": curves.probe,
        "probe_kind": curves.kind,
        "layer_group": group,
        "metric": curves.metric.name,
        **_trend_columns(curve, tested),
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


def _trend_columns(curve: pd.DataFrame, tested: LearningCurve) -> dict[str, Any]:
    """The columns that describe how the curve changes. A flat curve gets no times."""
    values = curve["median"].to_numpy(dtype=float)
    shape = tested.trend(values)
    row: dict[str, Any] = {
        "checkpoints": len(values),
        "trend": shape,
        "noise": None if shape == "single" else tested.noise,
        "first": values[0],
        "first_checkpoint": curve["checkpoint"].iloc[0],
        "peak": values.max(),
    }
    if shape in ("single", "flat"):
        return row
    row |= {f"peak_{name}": curve[name].iloc[int(values.argmax())] for name in TIME_COLUMNS}
    row["fall_from_peak"] = values.max() - values[-1]
    if shape != "falls" and tested.metric.clearly_better(values.max(), np.fmax(values[0], tested.chance)):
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
    keys = [name for name, _ in GROUP_FIELDS]
    metrics = [metric.name for metric in SCORE_METRICS]
    layers = scores.groupby([*keys, "layer"], dropna=False, sort=False)[metrics].mean().reset_index()
    tables = [
        quartiles_over_layers(layers, keys, metric).assign(metric=metric)
        for metric in metrics
        if layers[metric].notna().any()
    ]
    if not tables:
        return pd.DataFrame(columns=LAYER_GROUPS_SCHEMA.names)
    table: pd.DataFrame = pd.concat(tables, ignore_index=True)[LAYER_GROUPS_SCHEMA.names]
    return table


def comparison_table(scores: pd.DataFrame, folds: pd.DataFrame) -> pd.DataFrame:
    """Cross-validated scores of each model, at its last checkpoint and deepest probed layer."""
    real = scores[scores["control"] == "none"]
    # The checkpoint is chosen per model, so that an unfinished cell leaves a gap and not an earlier score.
    final = real["model"].map({model: line.final for model, line in timelines(scores).items()})
    deepest = real.groupby("model")["layer"].transform("max")
    cells = real[~makes_code(real) & (real["checkpoint"] == final) & (real["layer"] == deepest)]
    if cells.empty:
        return pd.DataFrame(columns=COMPARISON_SCHEMA.names)

    metrics = [metric.name for metric in HELD_OUT_METRICS]
    with_seed = [*COMPARISON_KEYS, "seed"]
    fold_sd = folds[folds["control"] == "none"].groupby(with_seed)[metrics].std().add_suffix("_fold_sd")
    over_seeds = cells.join(fold_sd, on=with_seed).groupby(COMPARISON_KEYS, sort=False)
    table = over_seeds[[*metrics, *fold_sd.columns]].mean()
    table = table.join(over_seeds[metrics].std().add_suffix("_seed_sd")).assign(seeds=over_seeds.size())
    ordered: pd.DataFrame = table.reset_index()[COMPARISON_SCHEMA.names]
    return ordered
