"""Whether a probe that is fitted on one task predicts the labels of another, at a model's final checkpoint."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from probesweep.probes.variance import LEVEL, Variance
from probesweep.results.estimates import Estimate, highest
from probesweep.results.findings.finding import Finding
from probesweep.results.folder import ResultsFolder
from probesweep.results.metrics import ACCURACY, PEARSON
from probesweep.results.score_grid import TIME_COLUMNS


def with_transfer_metric(table: pd.DataFrame) -> pd.DataFrame:
    """Rows of transfer.parquet with `metric`, `value`, `low`, `high`, `chance`, and the same for the source.

    A regression is judged by Pearson's r, because two tasks rarely measure in the same unit, as R² would require.
    """
    has_classes = table["accuracy"].notna()
    columns: dict[str, Any] = {"metric": has_classes.map({True: ACCURACY.name, False: PEARSON.name})}
    for prefix in ("", "source_"):
        columns[f"{prefix}chance"] = table[f"{prefix}accuracy_prior"].astype(float).fillna(0)
        for name, suffix in {"value": "", "low": "_low", "high": "_high"}.items():
            if f"{prefix}accuracy{suffix}" in table:
                # Predictions that do not vary have no correlation.
                correlation = table[f"{prefix}pearson{suffix}"].astype(float).fillna(0)
                columns[prefix + name] = table[f"{prefix}accuracy{suffix}"].astype(float).fillna(correlation)
    return table.assign(**columns)


def transfer_findings(results: ResultsFolder) -> Iterator[Finding]:
    table = results.cached_table("transfer")
    finals = {model: timeline.final for model, timeline in results.timelines.items()}
    table = with_transfer_metric(table[table["checkpoint"] == table["model"].map(finals)])
    for _, layers in table.groupby(["task", "target_task", "probe", "model"], sort=False):
        yield _finding(layers)


def _finding(layers: pd.DataFrame) -> Finding:
    value, low, high, chance = (layers[name].to_numpy(float) for name in ("value", "low", "high", "chance"))
    unit = Variance.of(np.ones((len(layers), 1)), max(layers["effective_groups"].min() - 1, 1))
    gains = Estimate.unpaired(value - chance, unit.scaled(np.maximum(high - value, value - low) / unit.quantile()))
    best = highest(gains)
    cell = layers.iloc[best.index[0]]
    p_value = float(gains.p_values_above_zero()[best.index])
    # A probe's weights can fit another task a little by accident, so it must be surely clear of chance there.
    verdict = "found" if p_value < LEVEL and best.low > ACCURACY.smallest_change(0) else "not_found"
    if verdict == "found" and cell["source_low"] <= cell["source_chance"]:
        verdict = "source_not_learnt"
    return Finding(
        kind="transfer",
        verdict=verdict,
        runs=1,
        **{
            name: cell[name] for name in ("study", "model", "family", "task", "probe", "metric", "layer", *TIME_COLUMNS)
        },
        value=cell["value"],
        value_low=max(cell["low"] - best.allowance, 0 if cell["metric"] == ACCURACY.name else -1),
        value_high=float(high.max()),
        chance=cell["chance"],
        gain=best.value,
        p_value=p_value,
        other=cell["target_task"],
        other_value=cell["source_value"],
        count=cell["unmatched_rows"],
    )
