"""The study key `transfer`: a probe that is fitted on one task, and tested on another."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.models.checkpoint import Checkpoint
from probesweep.probes.probe import input_bytes
from probesweep.probes.score import TransferScore
from probesweep.probes.setting import ProbeSetting
from probesweep.products.layer_product import CELL_BYTES, LayerProduct
from probesweep.products.product import Cost, Found
from probesweep.products.table_keys import LAYER_COLUMNS, layer_keys, table_of
from probesweep.products.vectors import Vectors
from probesweep.store.layout import Store
from probesweep.store.parquet import columns_of

if TYPE_CHECKING:
    import pyarrow as pa

    from probesweep.probes.layer_inputs import LayerInputs

KEY_COLUMNS = {"target_task": str, "probe": str, "seed": int, "width": int}


class Transfer(LayerProduct):
    name = "transfer"
    version = 1
    tables: ClassVar = {"transfer": LAYER_COLUMNS | KEY_COLUMNS | dict(columns_of(TransferScore))}

    checkpoint: Checkpoint

    def __init__(self, source: Vectors, target: Vectors, setting: ProbeSetting) -> None:
        # A task's fingerprint leaves out the names of its classes, but these decide which classes match.
        names = source.task.label_names, target.task.label_names
        self.other_vectors = (target,)
        super().__init__(
            source, fingerprint(self.name, self.version, setting.fingerprint, target.task.fingerprint, names)
        )
        self.inputs = (source, target)
        self.target = target.task
        self.setting = setting

    def layer_cost(self) -> Cost:
        """A job fits the probe once for all its targets, so with several this is too high."""
        memory = self.setting.memory_bytes(self.task, self.width) + 2 * input_bytes(self.target, self.width)
        return Cost(self.setting.fit_seconds(self.task, self.width), memory, CELL_BYTES)

    def compute(self, inputs: "LayerInputs", layer: int) -> TransferScore:
        from probesweep.probes.transfer import SourceProbe

        setting = self.setting
        setting.require_unchanged()
        target = inputs.other_tasks[self.target.fingerprint]
        try:
            key = self.name, setting.fingerprint, layer
            probe = inputs.shared(key, lambda: SourceProbe.fit(setting.probe, inputs, layer, setting.seed))
            return probe.test(target, layer, self.task.classes(inputs.rows), self.target.classes(target.rows))
        except ProbesweepError as error:
            raise ProbesweepError(f"transfer from '{self.task.name}' to '{self.target.name}': {error}") from error

    def read(self, files: Sequence[Path], store: Store) -> Found:
        found = super().read(files, store)
        cell = found.content.slice(0, 1).to_pylist()[0] if found.content else None
        # A cell that had too few rows to test on is stored with 0 effective groups.
        if cell and not cell["effective_groups"]:
            found.warnings.append(
                f"transfer from '{self.task.name}' to '{self.target.name}' has no result, because only {cell['rows']} "
                f"of the target's test rows can test it: {cell['unmatched_rows']:,} have a label that the source "
                f"lacks, and {cell['seen_rows']:,} have a text that the probe was trained on."
            )
        return found

    @classmethod
    def make_tables(cls, found: Sequence[Found], study: str, store: Store) -> dict[str, "pa.Table"]:
        rows = []
        for item in found:
            product: Transfer = item.product
            probe = product.setting.probe
            keys: dict[str, Any] = {
                "target_task": product.target.name,
                "probe": probe.name,
                "seed": product.setting.seed,
            }
            keys["width"] = probe.input_width(product.width * product.task.vectors_per_row)
            for cell in item.content.to_pylist() if item.content else ():
                if cell["effective_groups"]:
                    rows.append(layer_keys(study, product.checkpoint, product.task.name, cell["layer"]) | keys | cell)
        return {"transfer": table_of(rows, cls.tables["transfer"])}
