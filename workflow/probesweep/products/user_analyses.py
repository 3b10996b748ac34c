"""A user's own analyses: a function of a layer's vectors, or of a loaded model."""

import inspect
import json
import logging
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel

from probesweep.errors import ProbesweepError, UserFunctionError
from probesweep.fingerprint import fingerprint
from probesweep.models.checkpoint import Checkpoint
from probesweep.probes.probe import input_bytes
from probesweep.products.layer_product import CELL_BYTES, LayerAnalysis
from probesweep.products.model_product import ModelAnalysis
from probesweep.products.product import Cost, Found, Product
from probesweep.products.table_keys import CHECKPOINT_COLUMNS, LAYER_COLUMNS, table_of
from probesweep.products.vectors import Vectors
from probesweep.store.layout import Store
from probesweep.store.parquet import Columns
from probesweep.study.study import UserAnalysisSpec
from probesweep.user_code import import_object, source_fingerprint

if TYPE_CHECKING:
    import pyarrow as pa

    from probesweep.models.loading import LoadedModel
    from probesweep.probes.layer_inputs import LayerInputs

log = logging.getLogger(__name__)

# A user's function need not be safe to call from two threads at once.
_one_call_at_a_time = Lock()


@cache
def _imported(path: str) -> tuple[Callable[..., Any], str]:
    """The function, and a fingerprint of its source as it was when this process imported it."""
    function = import_object(path, "Its function")
    if not callable(function):
        raise ProbesweepError(f"'{path}' is not a function.")
    # The named module may only import the function, or wrap it, from the module that defines it.
    defined = inspect.unwrap(getattr(function, "func", function))
    modules = dict.fromkeys([path.partition(":")[0], getattr(defined, "__module__", "")])
    return function, source_fingerprint(modules)


class UserFunction(BaseModel):
    spec: UserAnalysisSpec
    # Fixed when the study is resolved, so that only the jobs that call the function have to import it.
    source: str

    @classmethod
    def resolve(cls, spec: UserAnalysisSpec) -> Self:
        try:
            function, source = _imported(spec.function)
        except ProbesweepError as error:
            raise ProbesweepError(f"analysis '{spec.name}': {error}") from error
        arguments = ("vectors", "labels") if spec.vectors else ("model", "tokenizer")
        try:
            inspect.signature(function).bind(*arguments)
        except (TypeError, ValueError) as error:
            raise ProbesweepError(
                f"analysis '{spec.name}': {spec.function} must take two arguments, ({', '.join(arguments)}): {error}."
            ) from error
        return cls(spec=spec, source=source)

    def __str__(self) -> str:
        return f"The analysis '{self.spec.name}' ({self.spec.function})"

    @property
    def table(self) -> str:
        return f"analyses/{self.spec.name}"

    def for_checkpoint(
        self, checkpoint: Checkpoint, weights: Sequence[Product], vectors: Sequence[Vectors]
    ) -> list[Product]:
        if self.spec.vectors:
            return [UserLayerAnalysis(item, self) for item in vectors]
        return [UserModelAnalysis(checkpoint, weights, self)]

    def call(self, *arguments: Any) -> Any:
        function, source = _imported(self.spec.function)
        if source != self.source:
            raise ProbesweepError(f"{self} was edited after this run was launched. Run Snakemake again.")
        try:
            with _one_call_at_a_time:
                return function(*arguments)
        except (Exception, SystemExit) as error:
            log.info("%s raised:", self, exc_info=True)
            frames = traceback.extract_tb(error.__traceback__)
            # The first frame is the call above, and the second is in the user's function.
            place = f" at line {frames[1].lineno} of {frames[1].filename}" if len(frames) > 1 else ""
            # A retry asks for more memory. Torch's error for a full GPU is not a MemoryError, but has that in its name.
            kind = ProbesweepError if "MemoryError" in type(error).__name__ else UserFunctionError
            raise kind(f"{self} raised {type(error).__name__}{place}: {error}") from error

    def checked_row(self, row: Any, key_columns: Collection[str], text_allowed: bool) -> dict[str, Any]:
        """The row with plain Python values, or an error that says what is wrong with it."""
        if not isinstance(row, Mapping) or not row:
            raise UserFunctionError(
                f"{self} gave {row!r:.60} as a row, but a row is a dictionary of columns and values."
            )
        plain = {}
        for column, value in row.items():
            if not isinstance(column, str) or not column:
                raise UserFunctionError(f"{self} gave the column {column!r:.60}, but a column's name must be text.")
            if column in key_columns:
                raise UserFunctionError(f"{self} gave the column '{column}', which its table has already. Rename it.")
            # NumPy's scalars, and torch's tensors of no dimensions. Unlike `item`, this makes a masked value None.
            if getattr(value, "ndim", None) == 0:
                value = value.tolist()
            if not (isinstance(value, int | float | None) or (text_allowed and isinstance(value, str))):
                expected = "one number or text" if text_allowed else "one number"
                shape = f" of shape {tuple(value.shape)}" if hasattr(value, "shape") else ""
                raise UserFunctionError(
                    f"{self} gave a {type(value).__name__}{shape} for the column '{column}', which takes {expected}."
                )
            plain[str(column)] = value
        return plain

    def make_table(self, rows: list[dict[str, Any]], key_columns: Columns) -> dict[str, "pa.Table"]:
        """Rows may differ in their columns. What a row lacks is null."""
        table = table_of(rows, key_columns)
        for column in dict.fromkeys(name for row in rows for name in row if name not in key_columns):
            table = table.append_column(column, _column_of([row.get(column) for row in rows]))
        return {self.table: table}


def _column_of(values: list[Any]) -> "pa.Array":
    """The column has the widest type among its values: text, else real numbers, else whole numbers, else booleans."""
    import pyarrow as pa

    types = {type(value) for value in values}
    if any(isinstance(value, int) and abs(value) >= 2**63 for value in values):
        types.add(float)
    widest = next((kind for kind in (str, float, int) if kind in types), bool)
    return pa.array([None if value is None else widest(value) for value in values])


@dataclass(frozen=True)
class UserCell:
    values: str  # as JSON, since the function chooses its own columns


class UserLayerAnalysis(LayerAnalysis):
    name = "user_vectors"
    version = 1  # of the code around the function

    def __init__(self, vectors: Vectors, function: UserFunction) -> None:
        # A task's fingerprint leaves out the names of its classes, but the function sees them.
        classes = list(vectors.task.label_counts or ())
        measure = fingerprint(self.name, self.version, function.spec.function, function.source, classes)
        super().__init__(vectors, measure)
        self.function = function

    def layer_cost(self) -> Cost:
        """A guess: a few seconds, and a few float64 copies of the vectors."""
        size = input_bytes(self.task, self.width)
        return Cost(1 + size / 10**7, 2 * 10**8 + 8 * size, CELL_BYTES)

    def compute(self, inputs: "LayerInputs", layer: int) -> UserCell:
        labels = inputs.label_names(self.task.classes(inputs.rows))
        vectors = inputs.vectors(layer)
        try:
            row = self.function.checked_row(self.function.call(vectors, labels), LAYER_COLUMNS, text_allowed=False)
        except ProbesweepError as error:
            raise type(error)(f"task '{self.task.name}', layer {layer}: {error}") from error
        return UserCell(json.dumps(row))

    def table_names(self) -> tuple[str, ...]:
        return (self.function.table,)

    @classmethod
    def make_tables(cls, found: Sequence[Found], study: str, store: Store) -> dict[str, "pa.Table"]:
        rows = cls.table_rows(found, study)
        for row in rows:
            row.update(json.loads(row.pop("values")))
        function: UserFunction = found[0].product.function
        return function.make_table(rows, LAYER_COLUMNS)


class UserModelAnalysis(ModelAnalysis):
    name = "user_model"
    version = 1  # of the code around the function
    may_change_model = True

    def __init__(self, checkpoint: Checkpoint, weights: Sequence[Product], function: UserFunction) -> None:
        self.function = function
        super().__init__(checkpoint, weights)

    def measure(self) -> str:
        return fingerprint(self.name, self.version, self.function.spec.function, self.function.source)

    def estimate_cost(self, store: Store) -> Cost:
        """A guess: half a minute, and room for a copy of the weights."""
        return Cost(30, 4 * self.checkpoint.encoder.parameters)

    def _forget_unhashed_files(self, model: "LoadedModel") -> None:
        """transformers reads two files that are not in the fingerprint. An edit of them would leave a stale result."""
        from transformers import GenerationConfig

        if not self.checkpoint.encoder.chat_template:
            model.tokenizer.chat_template = None
        if model.language_model and model.language_model.can_generate():
            settings = GenerationConfig.from_model_config(model.language_model.config)
            # Loading turns the cache off for probing, but generating without it is slow.
            settings.use_cache = True
            model.language_model.generation_config = settings

    def compute(self, model: "LoadedModel") -> list[dict[str, Any]]:
        from probesweep.models.device import restoring_torch_settings

        self._forget_unhashed_files(model)
        # The import has its own block, or what the module sets would hold for a job's first checkpoint alone.
        with restoring_torch_settings():
            _imported(self.function.spec.function)
        with restoring_torch_settings():
            rows = self.function.call(model.language_model or model.model, model.tokenizer)
        if not isinstance(rows, list | tuple):
            raise UserFunctionError(f"{self.function} returned {rows!r:.60}, but must return a list of dictionaries.")
        return [self.function.checked_row(row, CHECKPOINT_COLUMNS, text_allowed=True) for row in rows]

    def read(self, files: Sequence[Path], store: Store) -> Found:
        found = super().read(files, store)
        if not found.content:
            found.warnings.append(f"{self.function} returned no rows for a checkpoint of '{self.checkpoint.model}'.")
        return found

    def table_names(self) -> tuple[str, ...]:
        return (self.function.table,)

    @classmethod
    def make_tables(cls, found: Sequence[Found], study: str, store: Store) -> dict[str, "pa.Table"]:
        function: UserFunction = found[0].product.function
        return function.make_table(cls.table_rows(found, study), CHECKPOINT_COLUMNS)
