"""Results that are computed from one layer's vectors at a time, by the `probe` job, and stored as cells."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from probesweep.fingerprint import fingerprint
from probesweep.models.checkpoint import Checkpoint
from probesweep.probes.probe import ProblemSize, input_bytes
from probesweep.products.product import Cost, Found, Product
from probesweep.products.table_keys import LAYER_COLUMNS, layer_keys, table_of
from probesweep.products.vectors import Vectors
from probesweep.store.cells import layers_in, newest_file_by_layer, read_cells, write_cells
from probesweep.store.layout import Store, StoreListing
from probesweep.store.parquet import columns_of, has_footer
from probesweep.tasks.task import Task

if TYPE_CHECKING:
    import pyarrow as pa

    from probesweep.probes.layer_inputs import LayerInputs

CELL_BYTES = 4000
NUMPY_FLOPS = 3e10

# The checkpoints of a model all cost the same, and a study may have thousands.
_known_costs: dict[tuple[str, str, int, int], Cost] = {}


class LayerProduct(Product):
    """One measure, which is a probe or an analysis, on some layers of one checkpoint and task."""

    rule = "probe"
    stored_as = "cells/*/*"

    measure: str  # a fingerprint of what is computed
    vectors: Vectors | None  # None for the bag of words
    other_vectors: Sequence[Vectors] = ()  # of the other tasks that it reads, as `LayerInputs.other_tasks`
    task: Task
    width: int

    def __init__(self, vectors: Vectors, measure: str) -> None:
        self.measure = measure
        self.vectors = vectors
        self.inputs = (vectors,)
        self.checkpoint = vectors.checkpoint
        self.task = vectors.task
        self.width = vectors.encoder.shape.width
        self.layers = vectors.checkpoint.layers
        if any(read.corrected for read in (vectors, *self.other_vectors)):
            measure = fingerprint(measure, "corrected")
        self.key = f"cells/{vectors.encoder.fingerprint}/{self.task.fingerprint}.{measure}"

    @abstractmethod
    def compute(self, inputs: "LayerInputs", layer: int) -> Any:
        """One layer's cell: a dataclass, whose fields are stored as columns. Several threads call this at once."""

    def layer_cost(self) -> Cost:
        """The cost of one layer. By default, that of a few passes over its vectors."""
        size = ProblemSize.of(self.task, self.width)
        return Cost(300 * size.rows * size.width / NUMPY_FLOPS, 4 * input_bytes(self.task, self.width), CELL_BYTES)

    def estimate_cost(self, store: Store) -> Cost:
        count = len(self.layers)
        key = (self.measure, self.task.fingerprint, self.width, count)
        if key not in _known_costs:
            one = self.layer_cost()
            _known_costs[key] = Cost(count * one.seconds, one.memory_bytes, count * one.kept_bytes)
        return _known_costs[key]

    def find(self, listing: StoreListing) -> list[Path]:
        files = listing.files(self.key, ".parquet")
        if not files:
            return []
        newest = newest_file_by_layer(filter(has_footer, files))
        return list(dict.fromkeys(newest[layer] for layer in self.layers if layer in newest))

    def missing_part(self, files: Sequence[Path]) -> Self | None:
        if not files:
            return self
        stored = {layer for path in files for layer in layers_in(path)}
        missing = [layer for layer in self.layers if layer not in stored]
        return self.with_layers(missing) if missing else None

    def write(self, cells: Mapping[int, Any], record: dict[str, Any], store: Store) -> None:
        write_cells(store.root / self.key, cells, record)

    def read(self, files: Sequence[Path], store: Store) -> Found:
        """The content is a table with a row for each stored layer, in order."""
        import pyarrow as pa

        newest = newest_file_by_layer(files)
        parts = []
        records = []
        for path in dict.fromkeys(newest[layer] for layer in self.layers if layer in newest):
            table, record = read_cells(path)
            wanted = [layer in self.layers and newest[layer] == path for layer in layers_in(path)]
            parts.append(table if all(wanted) else table.filter(wanted))
            records.append(record)
        if len(parts) > 1:
            parts = [pa.concat_tables(parts, promote_options="default").sort_by("layer")]
        return Found(self, parts[0] if parts else None, records)


class LayerAnalysis(LayerProduct):
    """An analysis that gives a row for each layer. A subclass sets `name`, `version` and `row`, and `compute`."""

    row: ClassVar[type]  # a dataclass, whose fields are the table's columns

    checkpoint: Checkpoint

    def __init_subclass__(cls) -> None:
        if "row" in vars(cls):
            cls.tables = {cls.name: LAYER_COLUMNS | dict(columns_of(cls.row))}

    @classmethod
    def fingerprint(cls) -> str:
        return fingerprint(cls.name, cls.version)

    @classmethod
    def for_checkpoint(
        cls, checkpoint: Checkpoint, weights: Sequence[Product], vectors: Sequence[Vectors]
    ) -> list[Product]:
        """The results that a study asks of one checkpoint. `vectors` has that checkpoint's vectors for each task."""
        measure = cls.fingerprint()
        return [cls(item, measure) for item in vectors]

    @classmethod
    def table_rows(cls, found: Sequence[Found], study: str) -> list[dict[str, Any]]:
        rows = []
        for item in found:
            for cell in item.content.to_pylist() if item.content else ():
                rows.append(layer_keys(study, item.product.checkpoint, item.product.task.name, cell["layer"]) | cell)
        return rows

    @classmethod
    def make_tables(cls, found: Sequence[Found], study: str, store: Store) -> dict[str, "pa.Table"]:
        return {cls.name: table_of(cls.table_rows(found, study), cls.tables[cls.name])}


def group_by_vectors(products: Iterable[LayerProduct]) -> list[list[LayerProduct]]:
    """Groups the results that read the same vectors with the same labels."""
    groups = defaultdict(list)
    for product in products:
        groups[product.vectors and product.vectors.key, product.task.fingerprint].append(product)
    return list(groups.values())
