"""onsets.parquet and family_onsets.parquet: when each layer learns each task."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from probesweep.results.curves import ProbeCurves
from probesweep.results.onset_columns import FAMILY_ONSETS, ONSETS, WHEN
from probesweep.results.replicates import Replicates
from probesweep.results.samples import Samples, positions
from probesweep.results.trend import Curve, Onset

Row = dict[str, Any]


def onset_table(probes: list[ProbeCurves], samples: Samples) -> pa.Table:
    rows: list[Row] = []
    for curves in probes:
        for model in curves.models:
            for task in curves.tasks:
                cells = curves.rows(model, task)
                when = cells.drop_duplicates("checkpoint").set_index("checkpoint", drop=False)[list(WHEN)]
                when = when.loc[[name for name in curves.timelines[model].times if name in when.index]]
                points = samples.take(positions(cells, layer=None, checkpoint=when.index, seed=None), curves.metric)
                rows += _layer_rows(curves, cells, when, points)
    return _table(rows, ONSETS)


def family_onset_table(probes: list[ProbeCurves], samples: Samples, families: dict[str, list[str]]) -> pa.Table:
    """On the mean of a family's runs, at the steps and layers that all of them have."""
    rows: list[Row] = []
    for curves in probes:
        for runs in families.values():
            for task in curves.tasks:
                cells = pd.concat([curves.rows(run, task) for run in runs]).dropna(subset="step")
                cells = cells[cells.groupby(["step", "layer"])["model"].transform("nunique") == len(runs)]
                when = cells.drop_duplicates("step").sort_values("step")
                places = positions(cells, model=runs, layer=None, step=when["step"], seed=None)
                points = samples.take(places, curves.metric).as_runs()
                rows += [row | {"runs": len(runs)} for row in _layer_rows(curves, cells, when, points)]
    return _table(rows, FAMILY_ONSETS)


def _layer_rows(curves: ProbeCurves, cells: pd.DataFrame, when: pd.DataFrame, points: Replicates) -> Iterator[Row]:
    """`points` is layers x checkpoints x replicates, and `when` has a row for each of those checkpoints."""
    layers = cells.drop_duplicates("layer").sort_values("layer").to_dict("records")
    for index, keys in enumerate(layers):
        scored = np.flatnonzero(np.isfinite(points[index].mean))
        if not len(scored):
            continue
        curve = Curve(points[index, scored], curves.metric, curves.chance[keys["task"]], len(layers))
        top = curve.points[peak := int(curve.values.argmax())]
        margin = np.exp(top.variance().margin())
        low, high = top.mean / margin, top.mean * margin
        # One model's peak is a cell, and must show the interval that it has everywhere else.
        if cells["model"].nunique() == 1 and curves.metric == "compression":
            is_peak = (cells["layer"] == keys["layer"]) & (cells["checkpoint"] == when.index[scored[peak]])
            low, high = cells.loc[is_peak, ["mean_low", "mean_high"]].astype(float).iloc[0]
        row = {str(name): value for name, value in keys.items()} | {
            "metric": curves.metric,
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
            row |= onset_times(onset, when.iloc[scored])
        yield row


def onset_times(onset: Onset, when: pd.DataFrame) -> Row:
    places = {"": onset.at, "_low": onset.after, "_high": onset.by}
    return {f"onset_{unit}{end}": when[unit].iloc[place] for unit in WHEN for end, place in places.items()}


def _table(rows: Iterable[Row], schema: pa.Schema) -> pa.Table:
    known = [{name: value for name, value in row.items() if not pd.isna(value)} for row in rows]
    return pa.Table.from_pylist(known, schema)
