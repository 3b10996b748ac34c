"""`compare_cells`: the paired test of two cells of one task."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from probesweep.errors import ProbesweepError, suggestion
from probesweep.probes.variance import BUCKETS
from probesweep.results.folder import ResultsFolder
from probesweep.results.metrics import COMPRESSION, F1_WEIGHTED, METRICS, R2, Metric, tested_metrics
from probesweep.results.replicates import (
    CELL,
    FEWEST_REPLICATES,
    PairedRatio,
    Replicates,
    deviation_matrix,
    row_indices,
)

KEYS = [*CELL, "step", "tokens"]
NO_DEVIATIONS = "These cells were stored without the data for an interval. Run the study again."
# These controls are run once for all values of these keys.
IGNORED_KEYS = {
    "untrained": ["checkpoint", "step", "tokens"],
    "bag_of_words": ["model", "checkpoint", "step", "tokens", "layer"],
}


def compare_stored(folder: Path, first: Any, second: Any, shared: dict[str, Any]) -> dict[str, Any]:
    """Compare two cells of a results folder, each chosen by its own keys and the `shared` ones."""
    results = ResultsFolder(folder)
    first_rows = select_cell(results.scores, first, shared)
    metric = METRICS[tested_metrics(first_rows).iloc[0]]
    if second == "chance":
        rows = row_indices(first_rows, seed=None)
        if metric is R2:
            return _difference(results.arrays.take(rows, R2), None)
        return _comparison(results.arrays.take(rows), results.arrays.chance(rows))
    second_rows = select_cell(results.scores, second, shared)
    tasks = sorted({*first_rows["task"], *second_rows["task"]})
    if len(tasks) > 1:
        raise ProbesweepError(
            f"Cells are paired on the rows of one task, but these belong to {' and '.join(tasks)}. Choose one task."
        )
    compare = _paired_test(metric, METRICS[tested_metrics(second_rows).iloc[0]])
    return compare(*results.arrays.paired_by_seed(first_rows, second_rows, metric))


def _paired_test(metric: Metric, other: Metric) -> Callable[[Replicates, Replicates], dict[str, Any]]:
    """Compressions are compared by their ratio, and any other metric by its difference."""
    if metric is not other:
        raise ProbesweepError(
            f"One cell is tested on {metric.label}, and the other on {other.label}. "
            "A `cv-*` probe can only be compared with another `cv-*` probe, and a regression with a regression."
        )
    return _comparison if metric is COMPRESSION else _difference


def select_cell(scores: pd.DataFrame, own: Any, shared: dict[str, Any]) -> pd.DataFrame:
    """The rows of one cell: one for each seed."""
    if not isinstance(own, Mapping):
        raise ProbesweepError(f"Choose a cell by its keys, as in {{'layer': 3}}, and not by {own!r}.")
    keys = {"control": "none", **shared, **own}
    for key, value in keys.items():
        if key not in KEYS:
            raise ProbesweepError(f"{key!r} is not a key of a cell. {suggestion(str(key), KEYS)}")
        if not pd.api.types.is_scalar(value):
            raise ProbesweepError(f"`{key}` takes one value, not {value!r}.")
        if key in IGNORED_KEYS.get(keys["control"], []):
            continue
        matching = scores[key].isin([value])
        if not matching.any():
            raise ProbesweepError(f"No matching cell has {key} {value!r}. Choose from: {_values(scores[key])}.")
        scores = scores[matching]
    for key in CELL:
        if key != "seed" and scores[key].nunique() > 1:
            raise ProbesweepError(f"Several cells match these keys. Choose a `{key}` from: {_values(scores[key])}.")
    return scores


def _values(column: "pd.Series[Any]") -> str:
    values = [str(value) for value in column.dropna().unique()]
    return ", ".join(values if len(values) <= 12 else [*values[:8], "...", values[-1]]) or "none"


def compare_scored(first: Any, second: Any, shared: dict[str, Any]) -> dict[str, Any]:
    """Compare two results of `score`, or two lists of them over seeds."""
    ones = _score_list(first, shared)
    metric = _tested_metric(ones[0])
    if second == "chance" and metric is R2:
        return _difference(_replicates(ones, "r2"), None)
    if second == "chance":
        return _comparison(_replicates(ones), _replicates(ones, "compression_chance", "prior_deviations"))
    others = _score_list(second, shared)
    if len(ones) != len(others):
        raise ProbesweepError("The two lists differ in length. Give both sides the same seeds, in the same order.")
    if len({score["n_classes"] for score in [*ones, *others]}) > 1:
        raise ProbesweepError("Cells are paired on the rows of one task, but these differ in their number of classes.")
    compare = _paired_test(metric, _tested_metric(others[0]))
    return compare(_replicates(ones, metric.name), _replicates(others, metric.name))


def _tested_metric(score: Mapping[str, Any]) -> Metric:
    if score.get("r2") is not None:
        return R2
    return F1_WEIGHTED if score["compression"] is None else COMPRESSION


def _score_list(side: Any, shared: dict[str, Any]) -> Sequence[Mapping[str, Any]]:
    scores = [side] if isinstance(side, Mapping) else side
    is_list = isinstance(scores, Sequence) and len(scores) > 0
    if shared or not is_list or not all(isinstance(score, Mapping) and "deviations" in score for score in scores):
        raise ProbesweepError("Compare what `score` returned, or give the `results` folder that these keys refer to.")
    return list(scores)


def _replicates(
    scores: Sequence[Mapping[str, Any]], value_key: str = "compression", deviations_key: str = "deviations"
) -> Replicates:
    if len({score["n_classes"] for score in scores}) > 1:
        raise ProbesweepError("The scores in a list must be of one task, but these differ in their number of classes.")
    # The seeds of a cross-validated probe differ in their initial weights, but may well end with the same F1.
    independent = value_key == F1_WEIGHTED.name
    if not independent and len(scores) > 1 and len({(score["compression"], score.get("r2")) for score in scores}) == 1:
        raise ProbesweepError("The scores in a list must come from different seeds, but these are all the same.")
    # A result that was kept from an earlier release has no `compression_chance`.
    values = np.array([score.get(value_key, score["compression_prior"]) for score in scores], float)
    deviations = deviation_matrix(score[deviations_key] for score in scores).astype(float)
    groups = scores[0].get("effective_groups", BUCKETS)
    return Replicates(values, deviations, independent, groups, relative=value_key != "r2")


def _comparison(first: Replicates, second: Replicates) -> dict[str, Any]:
    ratio = PairedRatio.of(first, second)
    if np.isnan(ratio.ratio):
        raise ProbesweepError(
            "These cells have no compression at a common seed. A cross-validated probe has none, and can only be "
            "compared with another cross-validated probe."
        )
    if np.isnan([first.deviations[:, 0], second.deviations[:, 0]]).any():
        raise ProbesweepError(NO_DEVIATIONS)
    if np.isnan(ratio.p_value):
        raise ProbesweepError(
            f"A trained probe needs {FEWEST_REPLICATES} seeds to estimate its variance, but these cells have "
            f"{len(first.values)}. Add seeds, or use `logistic`."
        )
    return {
        "first": float(first.mean),
        "second": float(second.mean),
        "ratio": ratio.ratio,
        "ratio_low": ratio.low,
        "ratio_high": ratio.high,
        "p_value": ratio.p_value,
        "seeds": len(first.values),
    }


def _difference(first: Replicates, second: Replicates | None) -> dict[str, Any]:
    """Of two values of R² or of weighted F1, or of one R² and chance."""
    second = second or replace(first, values=0 * first.values, deviations=0 * first.deviations)
    if not len(first.values):
        raise ProbesweepError("These cells have no seed in common.")
    deviations = first.absolute_deviations - second.absolute_deviations
    if np.isnan(deviations[:, 0]).any():
        raise ProbesweepError(NO_DEVIATIONS)
    paired = replace(first, values=first.values - second.values, deviations=deviations, relative=False)
    estimate = replace(paired, independent=first.independent or second.independent).estimate()
    variance = estimate.variance()
    return {
        "first": float(first.mean),
        "second": float(second.mean),
        "difference": float(estimate.value),
        "difference_low": float(estimate.value - variance.margin()),
        "difference_high": float(estimate.value + variance.margin()),
        "p_value": float(variance.p_value(estimate.value)),
        "seeds": len(first.values),
    }
