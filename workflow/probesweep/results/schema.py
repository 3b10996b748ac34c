"""The columns of the tables made from stored cells, and reading and writing any result table."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from probesweep.analyses.drift import LayerDrift
from probesweep.analyses.geometry import LayerGeometry
from probesweep.errors import ProbesweepError
from probesweep.formats import FORMAT_KEY, FORMAT_VERSION, check_format
from probesweep.probes.score import HeldOut, Score
from probesweep.store.parquet import columns_of, write_parquet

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
CHECKPOINT_KEYS = [*CELL_KEYS[:2], ("family", TEXT), *CELL_KEYS[2:5], ("task", TEXT)]
PAIR_KEYS = [*CHECKPOINT_KEYS, ("scoring", TEXT)]


def _fields(columns: Iterable[pa.Field]) -> list[tuple[str, pa.DataType]]:
    return [(column.name, column.type) for column in columns]


# The fields of Score are the columns. Its lists go to tables of their own, so that the scores stay flat.
_LISTS = {column.name: column.type.value_type for column in columns_of(Score) if pa.types.is_list(column.type)}
_FLAT = {name: kind for name, kind in _fields(columns_of(Score)) if name not in _LISTS}
HELD_OUT = _fields(columns_of(HeldOut))
SCORES = pa.schema([*CELL_KEYS, ("fingerprint", TEXT), *(_FLAT | {"beat_prior": pa.bool_()}).items(), ("family", TEXT)])
NESTED = {name: pa.schema([*CELL_KEYS, *kind]) for name, kind in _LISTS.items() if pa.types.is_struct(kind)}
BLOCKS, FOLDS = NESTED["blocks"], NESTED["folds"]
DEVIATIONS = pa.schema([*CELL_KEYS, *((name, pa.list_(pa.float32())) for name in _LISTS if name not in NESTED)])
PAIR_ACCURACY = pa.schema(
    [*PAIR_KEYS, ("accuracy", REAL), ("accuracy_low", REAL), ("accuracy_high", REAL), ("pairs", WHOLE)]
)
PAIR_SCORES = pa.schema([*PAIR_KEYS, ("pair", WHOLE), ("good", REAL), ("bad", REAL)])
LAYER_KEYS = [*CHECKPOINT_KEYS, *CELL_KEYS[5:8]]
GEOMETRY, DRIFT = (pa.schema([*LAYER_KEYS, *columns_of(result)]) for result in (LayerGeometry, LayerDrift))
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
    write_parquet(path, table, {PARTIAL_KEY: str(partial).lower()})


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
