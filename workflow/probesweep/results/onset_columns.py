"""The columns of onsets.parquet and family_onsets.parquet."""

import pyarrow as pa

from probesweep.results.schema import REAL, TEXT, WHOLE

WHEN = {"checkpoint": TEXT, "step": WHOLE, "tokens": WHOLE}
CURVE = [
    ("task", TEXT),
    ("probe", TEXT),
    ("layer", WHOLE),
    ("n_layers", WHOLE),
    ("layer_group", TEXT),
    ("metric", TEXT),
    ("checkpoints", WHOLE),
    ("method", TEXT),
    ("p_value", REAL),
    *((f"onset_{unit}{end}", kind) for unit, kind in WHEN.items() for end in ("", "_low", "_high")),
    ("chance", REAL),
    ("first", REAL),
    *((f"peak{end}", REAL) for end in ("", "_low", "_high")),
]
ONSETS = pa.schema([("study", TEXT), ("model", TEXT), ("family", TEXT), *CURVE])
FAMILY_ONSETS = pa.schema([("study", TEXT), ("family", TEXT), ("runs", WHOLE), *CURVE])
