"""The columns that say which checkpoint, task and layer a row of a result table belongs to."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from probesweep.layers import layer_group
from probesweep.models.checkpoint import Checkpoint
from probesweep.store.parquet import Columns, schema_of

if TYPE_CHECKING:
    import pyarrow as pa

CHECKPOINT_COLUMNS = {"study": str, "model": str, "family": str, "checkpoint": str, "step": int, "tokens": int}
TASK_COLUMNS = CHECKPOINT_COLUMNS | {"task": str}
LAYER_COLUMNS = TASK_COLUMNS | {"layer": int, "n_layers": int, "layer_group": str}


def checkpoint_keys(study: str, checkpoint: Checkpoint) -> dict[str, Any]:
    return {
        "study": study,
        "model": checkpoint.model,
        "family": checkpoint.family,
        "checkpoint": checkpoint.name,
        "step": checkpoint.step,
        "tokens": checkpoint.tokens,
    }


def layer_keys(study: str, checkpoint: Checkpoint, task: str, layer: int) -> dict[str, Any]:
    n_layers = checkpoint.encoder.shape.n_layers
    place = {"task": task, "layer": layer, "n_layers": n_layers, "layer_group": layer_group(layer, n_layers)}
    return checkpoint_keys(study, checkpoint) | place


def table_of(rows: Iterable[dict[str, Any]], columns: Columns) -> "pa.Table":
    """A value that a row lacks is null."""
    import pyarrow as pa

    return pa.Table.from_pylist(list(rows), schema_of(columns))
