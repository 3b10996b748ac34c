"""Results that need a checkpoint's weights. The `extract` job computes them all while the weights are loaded."""

import os
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from probesweep.fingerprint import fingerprint
from probesweep.formats import read_record, set_aside, write_record
from probesweep.models.checkpoint import Checkpoint
from probesweep.products.product import CPU_FLOPS, GPU_FLOPS, Cost, Found, Product
from probesweep.products.table_keys import CHECKPOINT_COLUMNS, checkpoint_keys, table_of
from probesweep.store.layout import Store, StoreListing
from probesweep.store.parquet import Columns, columns_of

if TYPE_CHECKING:
    import pyarrow as pa

    from probesweep.models.loading import LoadedModel
    from probesweep.products.loaded_checkpoint import ExtractionContext, LoadedCheckpoint
    from probesweep.products.vectors import Vectors


def forward_seconds(flops: float) -> float:
    return flops / (2 * CPU_FLOPS if os.environ.get("PROBESWEEP_DEVICE") == "cpu" else GPU_FLOPS)


def write_with_digest(path: Path, field: str, content: dict[str, Any]) -> None:
    write_record(path, {"digest": fingerprint(content), field: content})


def read_with_digest(path: Path, field: str) -> Any:
    record = read_record(path) or {}
    if record.get("digest") != fingerprint(record.get(field)):
        raise set_aside(path)
    return record[field]


class ModelProduct(Product):
    rule = "extract"
    needs_head: ClassVar[bool] = True  # whether to load the language-model head, if the checkpoint has one
    may_change_model: ClassVar[bool] = False  # if so, the model is loaded again for the next result

    checkpoint: Checkpoint

    @abstractmethod
    def make(self, loaded: "LoadedCheckpoint", context: "ExtractionContext") -> None:
        """Compute and store the result."""


class ModelTable(ModelProduct):
    """A result that is stored as the rows of one table. A subclass sets `name`, `version` and `row`."""

    stored_as = "analyses/*/*"
    row: ClassVar[type]  # a dataclass, whose fields are the table's columns
    key_columns: ClassVar[Columns] = CHECKPOINT_COLUMNS

    def __init_subclass__(cls) -> None:
        if "row" in vars(cls):
            cls.tables = {cls.name: {**cls.key_columns, **columns_of(cls.row)}}

    def __init__(self, checkpoint: Checkpoint, weights: Sequence[Product]) -> None:
        self.checkpoint = checkpoint
        self.inputs = weights
        self.key = f"analyses/{checkpoint.encoder.model_fingerprint}/{self.measure()}"

    @classmethod
    def for_checkpoint(
        cls, checkpoint: Checkpoint, weights: Sequence[Product], vectors: Sequence["Vectors"]
    ) -> list[Product]:
        """The results that a study asks of one checkpoint. `vectors` has that checkpoint's vectors for each task."""
        return [cls(checkpoint, weights)]

    def measure(self) -> str:
        """A fingerprint of what is computed."""
        return fingerprint(self.name, self.version)

    def find(self, listing: StoreListing) -> list[Path]:
        return listing.files(self.key, ".json")

    def store_rows(
        self, rows: Sequence[Any], loaded: "LoadedCheckpoint", store: Store, warnings: Sequence[str] = ()
    ) -> None:
        content = {
            "rows": [row if isinstance(row, dict) else asdict(row) for row in rows],
            "extraction": loaded.record,
            "warnings": list(warnings),
        }
        write_with_digest(store.root / f"{self.key}.json", "analysis", content)

    def read(self, files: Sequence[Path], store: Store) -> Found:
        content = read_with_digest(files[0], "analysis")
        return Found(self, content["rows"], [{"extraction": content["extraction"]}], content.get("warnings", []))

    def row_keys(self, study: str) -> dict[str, Any]:
        return checkpoint_keys(study, self.checkpoint)

    @classmethod
    def table_rows(cls, found: Sequence[Found], study: str) -> list[dict[str, Any]]:
        rows = []
        for item in found:
            keys = item.product.row_keys(study)
            rows += [keys | row for row in item.content or ()]
        return rows

    @classmethod
    def make_tables(cls, found: Sequence[Found], study: str, store: Store) -> dict[str, "pa.Table"]:
        return {cls.name: table_of(cls.table_rows(found, study), cls.tables[cls.name])}


class ModelAnalysis(ModelTable):
    """An analysis that gives rows for each checkpoint. A subclass sets `name`, `version` and `row`, and `compute`."""

    @abstractmethod
    def compute(self, model: "LoadedModel") -> Sequence[Any]:
        """The checkpoint's rows, as instances of `row`."""

    def estimate_cost(self, store: Store) -> Cost:
        """A guess: a few seconds of work."""
        return Cost(seconds=5)

    def make(self, loaded: "LoadedCheckpoint", context: "ExtractionContext") -> None:
        self.store_rows(self.compute(loaded.model), loaded, context.store)
