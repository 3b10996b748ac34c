"""What every kind of stored result declares.

A subclass is a kind of result, such as vectors or probe scores. An instance is one result of that kind, such as the
vectors of one checkpoint on one task. Planning, forcing, running, cleaning and collecting use only this interface.

Planning imports every product, so a product imports NumPy, pyarrow and torch inside the methods that need them.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from probesweep.models.checkpoint import Checkpoint
from probesweep.store.layout import Store, StoreListing
from probesweep.store.parquet import Columns

if TYPE_CHECKING:
    import pyarrow as pa

# The rates behind every estimate. docs/performance.md says which are measured and which are assumed.
MB = 10**6
CPU_FLOPS = 5e10  # of one core
GPU_FLOPS = 5e12
DISK_BYTES_PER_SECOND = 200 * MB


class Cost(NamedTuple):
    """An estimate, for packing jobs and for their requests."""

    seconds: float = 0
    memory_bytes: int = 0
    kept_bytes: int = 0  # on disk
    temporary_bytes: int = 0  # on disk until the results that need it are stored
    flops: float = 0  # of work that a GPU would do, to estimate its time without one


@dataclass
class Found:
    """What was read from the store for one result."""

    product: Any
    content: Any = None  # None if the result is missing or left out, as it may be in partial results
    records: list[dict[str, Any]] = field(default_factory=list)  # how it was made, for the provenance
    warnings: list[str] = field(default_factory=list)


class Product(ABC):
    name: ClassVar[str]
    # Raise it when the output changes; tests/test_golden.py fails until you do. Downloads have none.
    version: ClassVar[int | None] = None
    rule: ClassVar[str]  # the Snakemake rule whose jobs compute it
    stored_as: ClassVar[str]  # a pattern that matches its files in the store, for `probesweep clean`
    tables: ClassVar[Mapping[str, Columns]] = {}  # the result tables that it fills, with their columns
    # False where hashes fix the content: making such a result again cannot change what was computed from it.
    forces_dependents: ClassVar[bool] = True

    # The result's path within the store, without an ending. It consists of fingerprints, so results with the same
    # key are computed once, whatever their models and tasks are called.
    key: str
    checkpoint: Checkpoint | None = None
    # The results that must be stored first. Tasks' rows are not listed, since every job waits for those.
    inputs: Sequence["Product"] = ()
    layers: Sequence[int] = ()  # set if the result is computed a layer at a time, so that jobs can share it
    _cost: Cost | None = None

    def __str__(self) -> str:
        """Opens the messages about this result."""
        return str(self.checkpoint)

    @abstractmethod
    def estimate_cost(self, store: Store) -> Cost: ...

    def cost(self, store: Store) -> Cost:
        """The estimate, made once. Planning asks several times, for each of thousands of results."""
        if self._cost is None:
            self._cost = self.estimate_cost(store)
        return self._cost

    @abstractmethod
    def find(self, listing: StoreListing) -> list[Path]:
        """The stored files that hold this result, or a part of it."""

    def missing_part(self, files: Sequence[Path]) -> Self | None:
        """What remains to be computed, given the files that were found."""
        return None if files else self

    def with_layers(self, layers: Sequence[int]) -> Self:
        """The part of this result that consists of these layers."""
        other = copy(self)
        other.layers = layers
        other._cost = None
        return other

    def merged_with(self, other: Self) -> Self:
        """One result that covers both this one and another with the same key."""
        return self.with_layers(sorted({*self.layers, *other.layers}))

    def keys_to_keep(self, store: Store) -> list[str]:
        """What `probesweep clean` must spare for this result."""
        return [self.key]

    def temporary_paths(self, store: Store) -> list[Path]:
        """The files or folders to delete once every result that needs them is stored."""
        return []

    def table_names(self) -> tuple[str, ...]:
        return tuple(self.tables)

    def read(self, files: Sequence[Path], store: Store) -> Found:
        """Only products with tables are read."""
        return Found(self)

    @classmethod
    def make_tables(
        cls, found: Sequence[Found], study: str, store: Store
    ) -> Mapping[str, "pa.Table | pa.RecordBatchReader"]:
        """`found` has all the results that share these tables, in the study's order. `study` is its name.

        A table that may not fit in memory is given as a reader, which can be read once.
        """
        return {}


class StandaloneProduct(Product):
    """A result that its job computes by one call: a task's rows, a download, a corpus or a trained model."""

    job_name: str  # results with the same rule and job name share a job

    @abstractmethod
    def make(self, store: Store, forced: bool) -> None:
        """Compute and store the result. Unless `forced`, one that another study stored meanwhile is left in place."""
