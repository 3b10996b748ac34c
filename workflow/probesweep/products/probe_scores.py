"""The scores of one probe, seed and control, on the layers of one checkpoint and task."""

from collections.abc import Sequence
from types import GenericAlias
from typing import TYPE_CHECKING, Any, ClassVar

from probesweep.fingerprint import fingerprint
from probesweep.probes.score import Block, Fold, RegressionMetrics, Score
from probesweep.probes.setting import BAG_OF_WORDS_WIDTH, ProbeSetting
from probesweep.products.layer_product import CELL_BYTES, LayerProduct
from probesweep.products.product import Cost, Found
from probesweep.products.table_keys import layer_keys, table_of
from probesweep.products.vectors import Vectors
from probesweep.store.layout import Store
from probesweep.store.parquet import Float32, columns_of, schema_of
from probesweep.tasks.task import Task

if TYPE_CHECKING:
    import pyarrow as pa

    from probesweep.probes.layer_inputs import LayerInputs

CELL_COLUMNS = {
    "study": str,
    "model": str,
    "checkpoint": str,
    "step": int,
    "tokens": int,
    "layer": int,
    "n_layers": int,
    "layer_group": str,
    "pooling": str,
    "dtype": str,
    "task": str,
    "probe": str,
    "probe_kind": str,
    "seed": int,
    "control": str,
}
# The fields of `Score` that are lists go to tables of their own, so that the scores stay flat.
FLAT_COLUMNS = {
    name: hint
    for name, hint in columns_of(Score).items()
    if not isinstance(hint, GenericAlias) and name not in columns_of(RegressionMetrics)
}
# These come last, so that the columns of earlier releases keep their places.
LATER_COLUMNS = {"family": str, "width": int, "project": int, **columns_of(RegressionMetrics)}


class ProbeScores(LayerProduct):
    name = "scores"  # each kind of probe has a version of its own
    tables: ClassVar = {
        "scores": CELL_COLUMNS | {"fingerprint": str} | FLAT_COLUMNS | LATER_COLUMNS,
        "blocks": CELL_COLUMNS | dict(columns_of(Block)),
        "folds": CELL_COLUMNS | dict(columns_of(Fold)),
        "deviations": CELL_COLUMNS | {"deviations": list[Float32], "prior_deviations": list[Float32]},
    }

    def __init__(self, vectors: Vectors, setting: ProbeSetting) -> None:
        super().__init__(vectors, setting.fingerprint)
        self.setting = setting

    def layer_cost(self) -> Cost:
        seconds = self.setting.seconds(self.task, self.width)
        return Cost(seconds, self.setting.memory_bytes(self.task, self.width), CELL_BYTES)

    def compute(self, inputs: "LayerInputs", layer: int) -> Score:
        self.setting.require_unchanged()
        return self.setting.compute(inputs, layer)

    def _probe_keys(self) -> dict[str, Any]:
        return {"probe": self.setting.probe.name, "probe_kind": self.setting.probe.kind, "seed": self.setting.seed}

    def cell_keys(self, study: str, layer: int, record: dict[str, Any]) -> dict[str, Any]:
        assert self.vectors
        encoder = self.vectors.encoder
        # This fingerprint comes from the files' content and not their address, so it is the same in every store.
        vectors = [record["extraction"]["content"], encoder.dtype, encoder.pooling, encoder.max_length, encoder.tf32]
        if encoder.chat_template:
            vectors.append("chat_template")
        if encoder.start_token:
            vectors.append("start_token")
        return layer_keys(study, self.vectors.checkpoint, self.task.name, layer) | {
            **self._probe_keys(),
            "width": self.setting.probe.input_width(self.width * self.task.vectors_per_row),
            "project": self.setting.probe.project,
            "pooling": encoder.pooling,
            "dtype": encoder.dtype,
            "control": "untrained" if encoder.untrained else self.setting.control,
            "fingerprint": fingerprint(encoder.version, vectors, layer, self.task.fingerprint, self.measure),
        }

    @classmethod
    def make_tables(cls, found: Sequence[Found], study: str, store: Store) -> dict[str, "pa.Table"]:
        import pyarrow as pa
        import pyarrow.compute as pc

        keys = []
        # A column that an earlier release did not write is null.
        parts = [table_of([], columns_of(Score))]
        for item in found:
            if item.content is None:
                continue
            for layer in item.content["layer"].to_pylist():
                keys.append(item.product.cell_keys(study, layer, item.records[0]))
            parts.append(item.content.drop_columns("layer"))
        key_table = table_of(keys, CELL_COLUMNS | {"fingerprint": str, "family": str, "width": int, "project": int})
        scores = pa.concat_tables(parts, promote_options="default")
        # Format 1 did not store this column.
        beat_prior = pc.coalesce(scores["beat_prior"], pc.greater(scores["compression"], scores["compression_prior"]))
        scores = scores.drop_columns("beat_prior").append_column("beat_prior", beat_prior)
        cells = pa.table([*key_table.columns, *scores.columns], [*key_table.column_names, *scores.column_names])

        tables = {}
        for name in ("scores", "deviations"):
            tables[name] = cells.select(list(cls.tables[name])).cast(schema_of(cls.tables[name]))
        for name in ("blocks", "folds"):
            lists = cells[name].combine_chunks()
            parents = cells.select(list(CELL_COLUMNS)).take(pc.list_parent_indices(lists))
            values = pa.Table.from_struct_array(lists.flatten())
            tables[name] = pa.table([*parents.columns, *values.columns], schema=schema_of(cls.tables[name]))
        return tables


class BagOfWordsScores(ProbeScores):
    """The control in which a probe reads the words of each text in place of a model's vectors."""

    name = "bag_of_words"
    version = 1

    def __init__(self, task: Task, setting: ProbeSetting) -> None:
        self.setting = setting
        self.measure = setting.fingerprint
        self.vectors = None
        self.task = task
        self.width = BAG_OF_WORDS_WIDTH // task.vectors_per_row
        self.layers = [0]
        self.encoder = fingerprint(self.name, self.version)
        self.key = f"cells/{self.encoder}/{task.fingerprint}.{self.measure}"

    def __str__(self) -> str:
        return "bag of words"

    def cell_keys(self, study: str, layer: int, record: dict[str, Any]) -> dict[str, Any]:
        content = fingerprint(self.encoder, self.task.fingerprint, self.measure)
        keys = {"study": study, "task": self.task.name, "control": "bag_of_words", "fingerprint": content}
        return keys | self._probe_keys()
