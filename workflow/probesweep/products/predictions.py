"""The study key `keep_predictions`: each row's prediction, from a probe that did not train on the row or its group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

from probesweep.fingerprint import fingerprint
from probesweep.probes.probe import FOLDS, input_bytes
from probesweep.probes.setting import ProbeSetting
from probesweep.products.layer_product import CELL_BYTES, LayerProduct
from probesweep.products.probe_scores import CELL_COLUMNS, ProbeScores
from probesweep.products.product import Cost, Found
from probesweep.products.table_keys import table_of
from probesweep.products.vectors import Vectors
from probesweep.store.layout import Store
from probesweep.store.parquet import Float32, schema_of
from probesweep.store.task_rows import read_rows
from probesweep.tasks.rows import TaskRows

if TYPE_CHECKING:
    import pyarrow as pa

    from probesweep.probes.layer_inputs import LayerInputs

KEY_COLUMNS = CELL_COLUMNS | {"family": str}
ROW_COLUMNS = {
    "row": int,
    "label": str,
    "predicted": str,
    "probability": Float32,
    "value": float,
    "predicted_value": float,
}
# For one prediction, after compression: in the store, and again in predictions.parquet.
STORED_BYTES = {"classes": 5, "numbers": 8}
TABLE_BYTES = {"classes": 7, "numbers": 12}


@dataclass(frozen=True)
class PredictionCell:
    """Little-endian arrays, with an entry for each row that has a vector."""

    lost_rows: bytes  # int32: the rows that have none
    predicted: bytes  # int16 class indices, or float64 numbers
    probability: bytes  # float32, of the predicted class; empty for numbers


class Predictions(LayerProduct):
    name = "predictions"
    version = 1
    tables: ClassVar = {"predictions": KEY_COLUMNS | ROW_COLUMNS}

    def __init__(self, vectors: Vectors, setting: ProbeSetting) -> None:
        super().__init__(vectors, fingerprint(self.name, self.version, setting.fingerprint))
        self.scores = ProbeScores(vectors, setting)  # of the same cells
        self.setting = setting

    def layer_cost(self) -> Cost:
        fits = FOLDS + 1  # one more for a task's own test rows
        memory = self.setting.memory_bytes(self.task, self.width) + input_bytes(self.task, self.width)
        stored = CELL_BYTES + STORED_BYTES[self.task.target] * self.task.n_rows
        return Cost(fits * self.setting.fit_seconds(self.task, self.width), memory, stored)

    def table_bytes(self) -> int:
        """An estimate of its part of predictions.parquet."""
        return len(self.layers) * self.task.n_rows * TABLE_BYTES[self.task.target]

    def compute(self, inputs: "LayerInputs", layer: int) -> PredictionCell:
        import numpy as np

        from probesweep.probes.fitting import Fitter

        self.setting.require_unchanged()
        _, outputs = Fitter(self.setting.probe, self.setting.probe_input(inputs, layer)).held_out_outputs()
        lost_rows = np.setdiff1d(np.arange(len(inputs.rows.labels)), inputs.kept).astype("<i4").tobytes()
        if self.task.target == "numbers":
            return PredictionCell(lost_rows, outputs.astype("<f8").tobytes(), b"")
        probability = np.exp(outputs.max(axis=1))
        return PredictionCell(
            lost_rows, outputs.argmax(axis=1).astype("<i2").tobytes(), probability.astype("<f4").tobytes()
        )

    @classmethod
    def make_tables(cls, found: Sequence[Found], study: str, store: Store) -> dict[str, "pa.RecordBatchReader"]:
        """The table can have far more rows than fit in memory, so it is made a cell at a time as it is written."""
        import pyarrow as pa

        schema = schema_of(cls.tables["predictions"])
        rows_of = cache(lambda task: read_rows(store.task(task)))

        def batches() -> Iterator[pa.RecordBatch]:
            for item in found:
                product: Predictions = item.product
                for cell in item.content.to_pylist() if item.content else ():
                    columns = product._row_columns(cell, rows_of(product.task.fingerprint))
                    keys = table_of([product.scores.cell_keys(study, cell["layer"], item.records[0])], KEY_COLUMNS)
                    count = len(columns["row"])
                    columns |= {name: pa.repeat(keys[name][0], count) for name in KEY_COLUMNS}
                    arrays = [columns.get(field.name, pa.nulls(count, field.type)) for field in schema]
                    yield pa.record_batch(arrays, schema)

        return {"predictions": pa.RecordBatchReader.from_batches(schema, batches())}

    def _row_columns(self, cell: dict[str, Any], task: TaskRows) -> dict[str, Any]:
        import numpy as np
        import pyarrow as pa

        rows = np.delete(np.arange(len(task.labels)), np.frombuffer(cell["lost_rows"], "<i4"))
        labels = np.array(task.labels)[rows]
        if task.target == "numbers":
            return {"row": rows, "value": labels, "predicted_value": np.frombuffer(cell["predicted"], "<f8")}
        names = pa.array(self.task.classes(task))
        return {
            "row": rows,
            "label": names.take(labels),
            "predicted": names.take(np.frombuffer(cell["predicted"], "<i2")),
            "probability": np.frombuffer(cell["probability"], "<f4"),
        }
