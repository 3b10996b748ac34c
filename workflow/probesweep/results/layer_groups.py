"""layer_groups.parquet: average each layer over seeds, then take quartiles over a group's layers."""

import pandas as pd
import pyarrow as pa

from probesweep.results.metrics import METRICS
from probesweep.results.schema import CELL_KEYS, REAL, TEXT, WHOLE

GROUP_FIELDS = [(name, kind) for name, kind in CELL_KEYS if name not in ("layer", "seed")]
GROUP_KEYS = [name for name, _ in GROUP_FIELDS]
LAYER_GROUPS_SCHEMA = pa.schema(
    [*GROUP_FIELDS, ("metric", TEXT), ("median", REAL), ("q1", REAL), ("q3", REAL), ("layers_counted", WHOLE)]
)


def quartiles_over_layers(layers: pd.DataFrame, keys: list[str], column: str) -> pd.DataFrame:
    """`layers` has one row per layer. The bag of words has no layer, so its count is 0."""
    grouped = layers.dropna(subset=column).groupby(keys, dropna=False, sort=False)
    table = grouped["layer"].count().rename("layers_counted").reset_index()
    for name, share in (("median", 0.5), ("q1", 0.25), ("q3", 0.75)):
        table[name] = grouped[column].quantile(share).to_numpy()
    return table


def layer_group_table(scores: pd.DataFrame) -> pd.DataFrame:
    by_layer = scores.groupby([*GROUP_KEYS, "layer"], dropna=False, sort=False)
    layers = by_layer[list(METRICS)].mean().reset_index()
    tables = [
        quartiles_over_layers(layers, GROUP_KEYS, metric).assign(metric=metric)
        for metric in METRICS
        if layers[metric].notna().any()
    ]
    if not tables:
        return pd.DataFrame(columns=LAYER_GROUPS_SCHEMA.names)
    table: pd.DataFrame = pd.concat(tables, ignore_index=True)[LAYER_GROUPS_SCHEMA.names]
    return table
