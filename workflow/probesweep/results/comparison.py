"""comparison.parquet: cross-validated scores by model, head and task."""

import pandas as pd
import pyarrow as pa

from probesweep.results.metrics import HELD_OUT_METRICS, makes_code
from probesweep.results.schema import REAL, TEXT, WHOLE
from probesweep.results.timeline import timelines

KEY_FIELDS = [
    ("study", TEXT),
    ("model", TEXT),
    ("checkpoint", TEXT),
    ("layer", WHOLE),
    ("n_layers", WHOLE),
    ("probe", TEXT),
    ("task", TEXT),
]
KEYS = [name for name, _ in KEY_FIELDS]
COMPARISON_SCHEMA = pa.schema(
    [
        *KEY_FIELDS,
        ("seeds", WHOLE),
        *((metric + part, REAL) for metric in HELD_OUT_METRICS for part in ("", "_fold_sd", "_seed_sd")),
    ]
)


def comparison_table(scores: pd.DataFrame, folds: pd.DataFrame) -> pd.DataFrame:
    """Each model at its last checkpoint and deepest probed layer. It is empty without cv probes."""
    real = scores[scores["control"] == "none"]
    # Chosen per model, so that an unfinished cell is a gap and never another checkpoint's score.
    final = real["model"].map({model: line.final for model, line in timelines(scores).items()})
    deepest = real.groupby("model")["layer"].transform("max")
    cells = real[~makes_code(real) & (real["checkpoint"] == final) & (real["layer"] == deepest)]
    if cells.empty:
        return pd.DataFrame(columns=COMPARISON_SCHEMA.names)

    metrics = list(HELD_OUT_METRICS)
    fold_sd = folds[folds["control"] == "none"].groupby([*KEYS, "seed"])[metrics].std().add_suffix("_fold_sd")
    over_seeds = cells.join(fold_sd, on=[*KEYS, "seed"]).groupby(KEYS, sort=False)
    table = over_seeds[[*metrics, *fold_sd.columns]].mean()
    table = table.join(over_seeds[metrics].std().add_suffix("_seed_sd")).assign(seeds=over_seeds.size())
    ordered: pd.DataFrame = table.reset_index()[COMPARISON_SCHEMA.names]
    return ordered
