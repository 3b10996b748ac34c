"""The columns of the tables that are collected from the store, and reading and writing any result table."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from probesweep.errors import ProbesweepError
from probesweep.formats import FORMAT_KEY, FORMAT_VERSION, check_format
from probesweep.products.registry import TABLE_COLUMNS
from probesweep.products.table_keys import table_of
from probesweep.store.parquet import Columns, schema_of, write_parquet

PARTIAL_KEY = "probesweep_partial"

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
TRAINING_LOSS_COLUMNS = {
    "study": str,
    "model": str,
    "family": str,
    "step": int,
    "tokens": int,
    "loss": float,
    "eval_loss": float,
}
TASK_ROW_COLUMNS = {
    "study": str,
    "task": str,
    "row": int,
    "text": str,
    "text_pair": str,
    "span": str,
    "span_start": int,
    "span_end": int,
    "group": int,
    "split": str,
}
# By table.
COLLECTED_COLUMNS = TABLE_COLUMNS | {
    "labels": LABEL_COLUMNS,
    "task_rows": TASK_ROW_COLUMNS,
    "models": MODEL_COLUMNS,
    "training_loss": TRAINING_LOSS_COLUMNS,
}


def table_from_rows(rows: list[dict[str, Any]], columns: Columns) -> pa.Table:
    """NaN becomes null."""
    without_nan = []
    for row in rows:
        without_nan.append(
            {name: value for name, value in row.items() if isinstance(value, list) or not pd.isna(value)}
        )
    return table_of(without_nan, columns)


def write_table(
    path: Path,
    table: pa.Table | pa.RecordBatchReader | pd.DataFrame,
    columns: Columns | None = None,
    partial: bool = False,
) -> None:
    """`columns` chooses a data frame's columns, their order and their types."""
    if isinstance(table, pd.DataFrame):
        table = pa.Table.from_pandas(table, schema=schema_of(columns) if columns else None, preserve_index=False)
    write_parquet(path, table, {PARTIAL_KEY: str(partial).lower()})


def read_arrow_table(path: Path, filters: Any = None) -> pa.Table:
    """`filters` choose rows, in the form that pyarrow takes."""
    try:
        table = pq.read_table(path, filters=filters, partitioning=None) if filters else pq.ParquetFile(path).read()
    except (OSError, pa.ArrowException) as error:
        raise ProbesweepError(f"Cannot read {path} as Parquet: {error}") from error
    # pandas drops the version when a user filters a table and saves it; the columns still hold.
    check_format(path, (table.schema.metadata or {}).get(FORMAT_KEY.encode(), FORMAT_VERSION))
    return table


def read_table(path: Path, filters: Any = None) -> pd.DataFrame:
    """Read a result table. Whole-number columns stay whole, as pandas' nullable Int64."""
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    frame: pd.DataFrame = read_arrow_table(path, filters).to_pandas(types_mapper=nullable.get)
    return frame
