"""The Arrow schemas of the result tables, and reading and writing any result table."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from probesweep.errors import ProbesweepError
from probesweep.formats import FORMAT_KEY, FORMAT_VERSION, check_format
from probesweep.products.probe_scores import CELL_COLUMNS
from probesweep.products.registry import TABLE_COLUMNS
from probesweep.products.table_keys import TASK_COLUMNS
from probesweep.store.parquet import schema_of, write_parquet

PARTIAL_KEY = "probesweep_partial"
TEXT, WHOLE, REAL = pa.string(), pa.int64(), pa.float64()

LABEL_COLUMNS = {"study": str, "task": str, "label": str, "rows": int, "test_rows": int}
MODEL_COLUMNS = {
    "study": str,
    "model": str,
    "parameters": int,
    "n_layers": int,
    "width": int,
    "device": str,
    "extract_seconds": float,  # for all tasks, as a mean over checkpoints
    "relative_time": float,  # to the slowest model
    "truncated_texts": int,
}
# Of the tables that are collected from the store, by name.
SCHEMAS = {
    name: schema_of(columns)
    for name, columns in (TABLE_COLUMNS | {"labels": LABEL_COLUMNS, "models": MODEL_COLUMNS}).items()
}
CELL_KEYS = [(field.name, field.type) for field in schema_of(CELL_COLUMNS)]
CHECKPOINT_KEYS = [(field.name, field.type) for field in schema_of(TASK_COLUMNS)]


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
