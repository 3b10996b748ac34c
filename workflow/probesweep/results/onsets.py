"""onsets.parquet and family_onsets.parquet: when each layer learns a task, in a model or in a family of runs."""

from collections.abc import Iterable
from typing import Any

import pandas as pd
import pyarrow as pa

from probesweep.layers import layer_group
from probesweep.results.course import Crossing, course_of
from probesweep.results.schema import table_from_rows
from probesweep.results.score_grid import TIME_COLUMNS, ScoreGrid, time_columns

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
    "course": str,
}
ONSET_COLUMNS = {"study": str, "model": str, "family": str} | CURVE_COLUMNS
FAMILY_ONSET_COLUMNS = {"study": str, "family": str, "runs": int} | CURVE_COLUMNS


def onset_table(grids: Iterable[ScoreGrid], columns: dict[str, type]) -> pa.Table:
    rows = []
    for grid in grids:
        for index in range(len(grid.layers)):
            rows.append(grid.any_cell | _layer_row(grid.part(layers=[index]), len(grid.layers)))
    return table_from_rows(rows, columns)


def _layer_row(curve: ScoreGrid, layers_tested: int) -> dict[str, Any]:
    gains = curve.gains.with_scatter_if_needed()
    course = course_of(gains, layers_tested)
    peak = curve.best_score()
    row = {
        "runs": len(curve.runs),
        "layer": peak.layer,
        "layer_group": layer_group(peak.layer, curve.any_cell["n_layers"]),
        "metric": curve.curves.metric.name,
        "checkpoints": len(curve.times),
        "method": None if course.shape == "untested" else gains.method,
        "p_value": course.rise_p_value,
        "chance": curve.chance,
        "first": curve.scores.mean[0, 0],
        "peak": peak.value,
        "peak_low": peak.low,
        "peak_high": peak.high,
        "course": course.shape,
    }
    # What is already there has its onset at an unknown time, before the first checkpoint.
    if course.onset and course.onset.at:
        row |= crossing_columns(curve.times, course.onset, "onset_{}")
    return row


def crossing_columns(times: pd.DataFrame, crossing: Crossing, pattern: str = "{}") -> dict[str, Any]:
    """The checkpoint of a crossing, and the ends of its interval."""
    columns: dict[str, Any] = {}
    for suffix, index in zip(SUFFIXES, (crossing.at, crossing.low, crossing.high), strict=True):
        columns |= time_columns(times, index, pattern + suffix)
    return columns
