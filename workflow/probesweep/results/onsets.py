"""When a task is learnt: by each layer, by each model or family of runs, and by the model's pair accuracy."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from probesweep.probes.variance import Variance
from probesweep.results.curves import ProbeCurves
from probesweep.results.folder import ResultsFolder
from probesweep.results.metrics import COMPRESSION, PAIR_ACCURACY, PAIR_CHANCE
from probesweep.results.replicates import SMALLEST_SCORE, Replicates, ScoreArrays, deviation_matrix, row_indices
from probesweep.results.schema import table_from_rows
from probesweep.results.summary import TIME_COLUMNS
from probesweep.results.trend import LearningCurve, Onset

SUFFIXES = ("", "_low", "_high")  # of the columns for an estimate and the ends of its interval
CURVE_COLUMNS = {
    "task": str,
    "probe": str,
    "layer": int,
    "n_layers": int,
    "layer_group": str,
    "metric": str,
    "checkpoints": int,
    "method": str,
    "p_value": float,
    **{f"onset_{unit}{suffix}": kind for unit, kind in TIME_COLUMNS.items() for suffix in SUFFIXES},
    "chance": float,
    "first": float,
    "peak": float,
    "peak_low": float,
    "peak_high": float,
}
ONSET_COLUMNS = {"study": str, "model": str, "family": str} | CURVE_COLUMNS
FAMILY_ONSET_COLUMNS = {"study": str, "family": str, "runs": int} | CURVE_COLUMNS


def onset_table(probes: list[ProbeCurves], arrays: ScoreArrays) -> pa.Table:
    rows: list[dict[str, Any]] = []
    for curves in probes:
        for model, task in itertools.product(curves.models, curves.tasks):
            cells = curves.rows(model, task)
            times = cells.drop_duplicates("checkpoint").set_index("checkpoint", drop=False)[list(TIME_COLUMNS)]
            times = times.loc[[name for name in curves.timelines[model].times if name in times.index]]
            indices = row_indices(cells, layer=None, checkpoint=times.index, seed=None)
            rows += _layer_rows(curves, cells, times, arrays.take(indices, curves.metric))
    return table_from_rows(rows, ONSET_COLUMNS)


def family_onset_table(probes: list[ProbeCurves], arrays: ScoreArrays, families: dict[str, list[str]]) -> pa.Table:
    """The onsets of the mean of a family's runs, at the steps and layers that all of the runs have."""
    rows: list[dict[str, Any]] = []
    for curves in probes:
        for runs, task in itertools.product(families.values(), curves.tasks):
            cells = pd.concat([curves.rows(run, task) for run in runs]).dropna(subset="step")
            cells = cells[cells.groupby(["step", "layer"])["model"].transform("nunique") == len(runs)]
            times = cells.drop_duplicates("step").sort_values("step")
            indices = row_indices(cells, model=runs, layer=None, step=times["step"], seed=None)
            points = arrays.take(indices, curves.metric).as_runs()
            rows += [row | {"runs": len(runs)} for row in _layer_rows(curves, cells, times, points)]
    return table_from_rows(rows, FAMILY_ONSET_COLUMNS)


def _layer_rows(
    curves: ProbeCurves, cells: pd.DataFrame, times: pd.DataFrame, points: Replicates
) -> Iterator[dict[str, Any]]:
    """`points` is layers x checkpoints x replicates, and `times` has a row for each of those checkpoints."""
    layers = cells.drop_duplicates("layer").sort_values("layer").to_dict("records")
    for index, keys in enumerate(layers):
        scored = np.flatnonzero(np.isfinite(points[index].mean))
        if not len(scored):
            continue
        curve = LearningCurve(points[index, scored], curves.metric.name, curves.chance[keys["task"]], len(layers))
        peak = int(curve.values.argmax())
        top = curve.points[peak]
        if cells["model"].nunique() == 1 and curves.metric == COMPRESSION:
            # A single model's peak is a cell, which must have the same interval in every table.
            is_peak = (cells["layer"] == keys["layer"]) & (cells["checkpoint"] == times.index[scored[peak]])
            low, high = cells.loc[is_peak, ["mean_low", "mean_high"]].astype(float).iloc[0]
        else:
            margin = np.exp(top.variance().margin())
            low = top.mean / margin
            high = top.mean * margin
        row = {str(name): value for name, value in keys.items()} | {
            "metric": curves.metric.name,
            "checkpoints": len(scored),
            "method": curve.method,
            "p_value": curve.p_value(),
            "chance": curve.chance,
            "first": curve.values[0],
            "peak": float(top.mean),
            "peak_low": float(low),
            "peak_high": float(high),
        }
        if onset := curve.onset():
            row |= _onset_columns(onset, times.iloc[scored])
        yield row


def _onset_columns(onset: Onset, times: pd.DataFrame) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for suffix, index in zip(SUFFIXES, (onset.at, onset.low, onset.high), strict=True):
        columns |= {f"onset_{unit}{suffix}": times[unit].iloc[index] for unit in TIME_COLUMNS}
    return columns


def pooled_onsets(results: ResultsFolder) -> pd.DataFrame:
    """Each layer's onset, by `model_or_family`: a family replaces its runs wherever they can be tested together.

    `time`, `time_low` and `time_high` put a model's onsets in order, whether or not its steps are known.
    """
    families = results.optional_table("family_onsets", FAMILY_ONSET_COLUMNS).dropna(subset="method")
    models = results.optional_table("onsets", ONSET_COLUMNS)
    keys = ["family", "probe", "task"]
    pooled = list(families[keys].itertuples(index=False, name=None))
    models = models[~pd.MultiIndex.from_frame(models[keys]).isin(pooled)]
    models = models.assign(model_or_family=models["model"], runs=1)
    families = families.assign(model_or_family=families["family"])
    for suffix in SUFFIXES:
        checkpoints = zip(models["model"], models[f"onset_checkpoint{suffix}"], strict=True)
        times = [results.timelines[model].times.get(checkpoint) for model, checkpoint in checkpoints]
        models[f"time{suffix}"] = pd.array(times, "Int64")
        families[f"time{suffix}"] = families[f"onset_step{suffix}"].astype("Int64")
    return pd.concat([families, models], ignore_index=True)


def acquisition_order(onsets: pd.DataFrame) -> pd.DataFrame:
    """From `pooled_onsets`, a row for each task that a model or family learns by a probe, earliest first.

    A task's onset is that of the layer that rises highest. The earliest onset of any layer would be biased early.
    """
    learnt = onsets.dropna(subset="time").astype({"peak": float})
    best = learnt.loc[learnt.groupby(["model_or_family", "probe", "task"], sort=False)["peak"].idxmax()]
    together = best.groupby(["model_or_family", "probe"], sort=False)
    ranked = best.assign(part=together.ngroup(), rank=together["time"].rank(method="min").astype(int))
    return ranked.sort_values(["part", "rank", "time_high"], kind="stable").drop(columns="part").reset_index(drop=True)


def pair_accuracies(results: ResultsFolder, models: list[str], task: str) -> pd.DataFrame:
    """Pair accuracy by one scoring. For a masked model, it is the one that also masks a word's later tokens."""
    table = results.pair_accuracy
    rows = table[table["model"].isin(models) & (table["task"] == task)].dropna(subset="accuracy")
    return rows[rows["scoring"] != "pll"]


def pair_accuracy_onset(results: ResultsFolder, runs: list[str], task: str) -> dict[str, Any] | None:
    """The onset of pair accuracy, with the columns of `pooled_onsets`.

    It is None if there are fewer than two checkpoints, and empty if the accuracy does not rise.
    """
    rows = pair_accuracies(results, runs, task)
    if rows.empty:
        return None
    rows = rows.assign(time=rows["step"] if len(runs) > 1 else rows["checkpoint"].map(results.timelines[runs[0]].times))
    accuracy = rows.pivot_table("accuracy", "time", "model").reindex(columns=runs).dropna()
    if len(accuracy) < 2:
        return None
    values = accuracy.to_numpy(float).clip(min=SMALLEST_SCORE)
    points = Replicates(values, deviation_matrix([None] * values.size).reshape(*values.shape, -1))
    # From chance upward, the binomial variance of a log accuracy is at most 1 / pairs.
    pairs = np.asarray(float(rows["pairs"].min()))
    between_runs = points.variance_of_a_change()
    noise = Variance(1 / pairs, pairs) + Variance(between_runs.value / (2 * len(runs)), between_runs.degrees_of_freedom)
    curve = LearningCurve(points, PAIR_ACCURACY.name, PAIR_CHANCE, noise=noise)
    onset = curve.onset()
    if onset is None:
        return {}
    times = rows.drop_duplicates("time").set_index("time", drop=False).loc[accuracy.index]
    return _onset_columns(onset, times) | {
        "time": accuracy.index[onset.at],
        "time_low": accuracy.index[onset.low],
        "time_high": accuracy.index[onset.high],
        "peak": curve.values[onset.peak],
    }
