"""The columns of the tables made from stored cells, and reading and writing any result table."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from probesweep.atomic import replacing
from probesweep.errors import ProbesweepError
from probesweep.formats import FORMAT_KEY, FORMAT_VERSION, check_format

PARTIAL_KEY = "probesweep_partial"
TEXT, WHOLE, REAL = pa.string(), pa.int64(), pa.float64()

CELL_KEYS = [
    ("study", TEXT),
    ("model", TEXT),
    ("checkpoint", TEXT),
    ("step", WHOLE),
    ("tokens", WHOLE),
    ("layer", WHOLE),
    ("n_layers", WHOLE),
    ("layer_group", TEXT),
    ("pooling", TEXT),
    ("dtype", TEXT),
    ("task", TEXT),
    ("probe", TEXT),
    ("probe_kind", TEXT),
    ("seed", WHOLE),
    ("control", TEXT),
]
HELD_OUT = [("accuracy", REAL), ("f1_macro", REAL), ("f1_weighted", REAL), ("qwk", REAL)]

SCORES = pa.schema(
    [
        *CELL_KEYS,
        ("fingerprint", TEXT),
        ("n", WHOLE),
        ("n_classes", WHOLE),
        ("codelength", REAL),
        ("compression", REAL),
        ("compression_prior", REAL),
        ("compression_nats", REAL),
        *HELD_OUT,
        ("accuracy_prior", REAL),
        ("beat_prior", pa.bool_()),  # whether compression > compression_prior
    ]
)
BLOCKS = pa.schema([*CELL_KEYS, ("block", WHOLE), ("train_rows", WHOLE), ("rows", WHOLE), ("bits", REAL)])
FOLDS = pa.schema([*CELL_KEYS, ("fold", WHOLE), ("rows", WHOLE), *HELD_OUT])
LABELS = pa.schema([("study", TEXT), ("task", TEXT), ("label", TEXT), ("rows", WHOLE), ("test_rows", WHOLE)])
MODELS = pa.schema(
    [
        ("study", TEXT),
        ("model", TEXT),
        ("parameters", WHOLE),
        ("n_layers", WHOLE),
        ("width", WHOLE),
        ("device", TEXT),
        ("extract_seconds", REAL),  # all tasks, as a mean over checkpoints
        ("relative_time", REAL),  # to the slowest model
        ("truncated_texts", WHOLE),
    ]
)


def write_table(
    path: Path, table: pa.Table | pd.DataFrame, schema: pa.Schema | None = None, partial: bool = False
) -> None:
    if isinstance(table, pd.DataFrame):
        table = pa.Table.from_pandas(table, schema=schema, preserve_index=False)
    metadata = {FORMAT_KEY: str(FORMAT_VERSION), PARTIAL_KEY: str(partial).lower()}
    with replacing(path) as scratch:
        pq.write_table(table.replace_schema_metadata(metadata), scratch, compression="zstd")


def read_table(path: Path) -> pd.DataFrame:
    """Read a result table. Whole-number columns stay whole, as pandas' nullable Int64."""
    try:
        table = pq.ParquetFile(path).read()
    except (OSError, pa.ArrowException) as error:
        raise ProbesweepError(f"Cannot read {path} as Parquet: {error}") from error
    # pandas drops the version when a user filters a table and saves it; the columns still hold.
    check_format(path, (table.schema.metadata or {}).get(FORMAT_KEY.encode(), FORMAT_VERSION))
    frame: pd.DataFrame = table.to_pandas(types_mapper={WHOLE: pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}.get)
    return frame
