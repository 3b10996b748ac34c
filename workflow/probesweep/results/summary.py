"""summary.parquet: a few numbers for each layer group's curve over training."""

import math
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from probesweep.results.curves import ProbeCurves
from probesweep.results.metrics import is_above
from probesweep.results.samples import Samples, positions
from probesweep.results.schema import REAL, TEXT, WHOLE
from probesweep.results.trend import Curve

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
WHEN = ("checkpoint", "step", "tokens")


def summary_table(probes: list[ProbeCurves], samples: Samples) -> pa.Table:
    models = dict.fromkeys(model for curves in probes for model in curves.timelines)
    tasks = dict.fromkeys(task for curves in probes for task in curves.tasks)
    rows = [
        _summarise(curves, samples, model, task, group)
        for model in models
        for task in tasks
        for curves in probes
        for group in curves.layer_groups(model)
        if len(curves.curve(model, task, group))
    ]
    known = [{name: value for name, value in row.items() if not pd.isna(value)} for row in rows]
    return pa.Table.from_pylist(known, SUMMARY_SCHEMA)


def _summarise(curves: ProbeCurves, samples: Samples, model: str, task: str, group: str) -> dict[str, Any]:
    curve = curves.curve(model, task, group)
    checkpoint, final = curve["checkpoint"].iloc[-1], curve["median"].iloc[-1]
    layers = curves.layers(model, task)
    layers = layers[(layers["checkpoint"] == checkpoint) & (layers["layer_group"] == group)]
    best = layers.iloc[int(layers["value"].argmax())]
    cells = curves.rows(model, task)
    rows = positions(cells[cells["layer_group"] == group], layer=None, checkpoint=curve["checkpoint"], seed=None)
    tested = Curve(samples.take(rows, curves.metric).averaged(), curves.metric, curves.chance[task])
    shuffled = curves.curve(model, task, group, "shuffled_labels")
    return {
        "study": curves.study,
        "model": model,
        "task": task,
        "probe": curves.probe,
        "probe_kind": curves.kind,
        "layer_group": group,
        "metric": curves.metric,
        **_course(curve, tested),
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


def _course(curve: pd.DataFrame, tested: Curve) -> dict[str, Any]:
    """How the curve moves. A flat curve gets no times."""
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
    row |= {f"peak_{name}": curve[name].iloc[int(values.argmax())] for name in WHEN}
    row["fall_from_peak"] = values.max() - values[-1]
    if shape != "falls" and is_above(tested.metric, values.max(), np.fmax(values[0], tested.chance)):
        row["gain"] = values.max() - values[0]
        for percent in (50, 90):
            # Rounded, so that a point exactly on the mark is not missed by its last bit.
            reached = np.round(100 * (values - values[0]) / row["gain"], 9) >= percent
            row |= {f"{name}_to_{percent}": curve[name].iloc[int(reached.argmax())] for name in WHEN}
    return row


def _only_median(curve: pd.DataFrame) -> float:
    return float(curve["median"].item()) if len(curve) else math.nan
