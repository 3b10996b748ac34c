"""The curves that are exported: for each model, values by name and training step."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from probesweep.products.table_keys import LAYER_COLUMNS
from probesweep.results.curves import ProbeCurves
from probesweep.results.folder import ResultsFolder
from probesweep.results.metrics import ACCURACY, METRICS, rising
from probesweep.results.schema import read_table

Curves = dict[str, dict[int, float]]  # by name, such as passive/ridge/compression/top, and then by step
Point = tuple[str, str, int, float]  # a model, the curve's name, a step and a value


@dataclass(frozen=True)
class ExportedAnalysis:
    """A curve for each of `columns` and each value of `keys`. Where a step has several rows, it gets their median."""

    table: str
    keys: tuple[str, ...]
    columns: tuple[str, ...]
    highest: str | None = None  # if set, the step gets the row in which this column is highest, and not the median


ANALYSES = (
    ExportedAnalysis("pair_accuracy", ("task", "scoring"), ("accuracy",)),
    ExportedAnalysis("geometry", ("task", "layer_group"), ("offset", "effective_rank", "mean_cosine")),
    # The drift to the final checkpoint is left out, because every new checkpoint changes all of its values.
    ExportedAnalysis("drift", ("task", "layer_group"), ("cka_previous", "angle_previous")),
    ExportedAnalysis("transfer", ("task", "target_task", "probe", "layer_group"), ("accuracy", "pearson")),
    ExportedAnalysis("held_out_loss", ("predicted",), ("loss",)),
    ExportedAnalysis("interchange", ("task", "method"), ("log_odds", "accuracy"), highest="log_odds"),
    ExportedAnalysis("erasure", ("task",), ("excess",), highest="excess"),
    ExportedAnalysis("induction", (), ("score", "loss_first", "loss_second"), highest="score"),
)


def _score_points(curves: ProbeCurves, scores: pd.DataFrame) -> Iterator[Point]:
    """Each layer is averaged over seeds, as in the figures."""
    for model in curves.models:
        of_model = scores[scores["model"] == model].dropna(subset="step")
        steps = dict(zip(of_model["checkpoint"], of_model["step"], strict=True))
        for task in curves.tasks:
            name = f"{task}/{curves.probe}/{curves.metric.name}"
            for group in curves.layer_groups(model):
                curve = curves.curve(model, task, group).dropna(subset="step")
                for step, median in zip(curve["step"], curve["median"], strict=True):
                    yield model, f"{name}/{group}", step, median
            layers = curves.layers(model, task)
            for checkpoint, rows in layers.groupby("checkpoint"):
                # The best of fewer layers would look like a change.
                if checkpoint in steps and len(rows) == layers["layer"].nunique():
                    best = rows.iloc[int(rows["value"].argmax())]
                    yield model, f"{name}/best_layer", steps[checkpoint], best["value"]
                    yield model, f"{name}/best_layer_number", steps[checkpoint], best["layer"]


def _analysis_points(analysis: ExportedAnalysis, table: pd.DataFrame) -> Iterator[Point]:
    table = table.dropna(subset=["step", analysis.highest] if analysis.highest else ["step"])
    keys = ["model", "step", *analysis.keys]
    if "layer" in table:
        # A deleted checkpoint may lack a layer that was added to the study later.
        layers = table.groupby(keys, dropna=False)["layer"].transform("nunique")
        most_layers = layers.groupby([table[key] for key in ("model", *analysis.keys)], dropna=False).transform("max")
        table = table[layers == most_layers]
    for (model, step, *parts), rows in table.groupby(keys, dropna=False):
        for column in analysis.columns:
            values = rows[column].astype(float)
            value = values.iloc[int(rows[analysis.highest].argmax())] if analysis.highest else values.median()
            yield str(model), "/".join(map(str, [analysis.table, *parts, column])), int(str(step)), value


def _user_analysis(name: str, table: pd.DataFrame) -> ExportedAnalysis:
    """Its numbers are exported. Its texts tell its curves apart."""
    keys = [key for key in ("task", "layer_group") if key in table]
    columns = []
    for column in table.columns.difference(list(LAYER_COLUMNS), sort=False):
        if pd.api.types.is_numeric_dtype(table[column]):
            columns.append(column)
        else:
            keys.append(column)
    return ExportedAnalysis(f"analyses/{name}", tuple(keys), tuple(columns))


def _points(results: ResultsFolder) -> Iterator[Point]:
    study = results.provenance["study"]
    for metric in dict.fromkeys([rising(METRICS[study["figures"]["metric"]]), ACCURACY]):
        for curves in results.curves(metric):
            yield from _score_points(curves, results.scores)
    for analysis in ANALYSES:
        path = results.path / f"{analysis.table}.parquet"
        if path.exists():
            yield from _analysis_points(analysis, read_table(path))
    for entry in study["analyses"]:
        if isinstance(entry, dict):
            table = read_table(results.path / "analyses" / f"{entry['name']}.parquet")
            yield from _analysis_points(_user_analysis(entry["name"], table), table)


def curves_by_model(results: ResultsFolder) -> dict[str, Curves]:
    """Controls, and checkpoints whose step is unknown, are left out."""
    by_model: dict[str, Curves] = defaultdict(dict)
    for model, name, step, value in _points(results):
        if math.isfinite(value):
            by_model[model].setdefault(name, {})[int(step)] = float(value)
    return by_model


def by_step(curves: Curves) -> dict[int, dict[str, float]]:
    """The same values, in the order of training."""
    rows: dict[int, dict[str, float]] = defaultdict(dict)
    for name, curve in curves.items():
        for step, value in curve.items():
            rows[step][name] = value
    return dict(sorted(rows.items()))
