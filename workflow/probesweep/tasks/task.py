"""A task as planning knows it, which for a built-in one is before its files are at hand."""

from pydantic import BaseModel, Field

from probesweep.study.models import Pooling
from probesweep.tasks.catalogue import Recipe
from probesweep.tasks.rows import TaskRows


class Task(BaseModel):
    name: str
    fingerprint: str  # of its rows; it names the cells
    examples: str  # a fingerprint of its examples alone; it names the vectors
    n_rows: int
    n_vectors: int
    n_classes: int
    n_tokens: int  # an estimate
    sources: dict[str, str]  # file: SHA-256
    vectors_per_row: int = 1
    has_spans: bool = False
    minimal_pairs: bool = False  # its texts alternate: good, bad
    pooling: Pooling | None = None  # in place of the model's
    recipe: Recipe | None = None
    label_counts: dict[str, int] | None = None
    test_counts: list[int] | None = None
    warnings: list[str] = []
    rows: TaskRows | None = Field(default=None, exclude=True)  # read at launch, then frozen in the store
