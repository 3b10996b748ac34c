"""`compare_cells`: the paired test of two cells of one task."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from probesweep.errors import ProbesweepError, suggestion
from probesweep.probes.variance import BUCKETS
from probesweep.results.folder import ResultsFolder
from probesweep.results.metrics import COMPRESSION, R2
from probesweep.results.replicates import (
    CELL,
    FEWEST_REPLICATES,
    PairedRatio,
    Replicates,
    deviation_matrix,
    row_indices,
)

KEYS = [*CELL, "step", "tokens"]
# These controls are run once for all values of these keys.
IGNORED_KEYS = {
    "untrained": ["checkpoint", "step", "tokens"],
    "bag_of_words": ["model", "checkpoint", "step", "tokens", "layer"],
}


def compare_stored(folder: Path, first: Any, second: Any, shared: dict[str, Any]) -> dict[str, Any]:
    """Compare two cells of a results folder, each chosen by its own keys and the `shared` ones."""
    results = ResultsFolder(folder)
    first_rows = select_cell(results.scores, first, shared)
    metric = R2 if first_rows["r2"].notna().any() else COMPRESSION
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
    compare = _difference if metric is R2 else _comparison
    return compare(*results.arrays.paired_by_seed(first_rows, second_rows, metric))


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
    is_regression = ones[0].get("r2") is not None
    if second == "chance" and is_regression:
        return _difference(_replicates(ones, "r2"), None)
    if second == "chance":
        return _comparison(_replicates(ones), _replicates(ones, "compression_chance", "prior_deviations"))
    others = _score_list(second, shared)
    if len(ones) != len(others):
        raise ProbesweepError("The two lists differ in length. Give both sides the same seeds, in the same order.")
    if len({score["n_classes"] for score in [*ones, *others]}) > 1:
        raise ProbesweepError("Cells are paired on the rows of one task, but these differ in their number of classes.")
    if is_regression:
        return _difference(_replicates(ones, "r2"), _replicates(others, "r2"))
    return _comparison(_replicates(ones), _replicates(others))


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
    if len(scores) > 1 and len({(score["compression"], score.get("r2")) for score in scores}) == 1:
        raise ProbesweepError("The scores in a list must come from different seeds, but these are all the same.")
    # A result that was kept from an earlier release has no `compression_chance`.
    values = np.array([score.get(value_key, score["compression_prior"]) for score in scores], float)
    deviations = deviation_matrix(score[deviations_key] for score in scores).astype(float)
    return Replicates(
        values, deviations, effective_groups=scores[0].get("effective_groups", BUCKETS), relative=value_key != "r2"
    )


def _comparison(first: Replicates, second: Replicates) -> dict[str, Any]:
    ratio = PairedRatio.of(first, second)
    if np.isnan(ratio.ratio):
        raise ProbesweepError(
            "These cells have no compression at a common seed. Cross-validated probes never have one: use `logistic`."
        )
    if np.isnan([first.deviations[:, 0], second.deviations[:, 0]]).any():
        raise ProbesweepError("These cells were stored without the data for an interval. Run the study again.")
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
    """Of two values of R², or of one and chance."""
    second = second or replace(first, values=0 * first.values, deviations=0 * first.deviations)
    if not len(first.values):
        raise ProbesweepError("These cells have no seed in common.")
    paired = replace(first, values=first.values - second.values, deviations=first.deviations - second.deviations)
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
