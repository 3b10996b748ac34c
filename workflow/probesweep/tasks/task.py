"""What planning knows about a task. For a built-in task, it is known before any file is downloaded."""

from pydantic import BaseModel, Field

from probesweep.study.model_specs import Pooling
from probesweep.tasks.catalogue import CatalogueEntry
from probesweep.tasks.rows import Target, TaskRows


class Task(BaseModel):
    name: str
    fingerprint: str  # of its rows; scores are stored under it
    examples: str  # the fingerprint of its examples, without labels; vectors are stored under it
    unpooled_examples: str  # the same without the task's own pooling; pair scores are stored under it
    n_rows: int  # at most, for a sample of a built-in task
    n_vectors: int
    n_classes: int  # 0 for a regression
    n_tokens: int  # an estimate
    sources: dict[str, str]  # the SHA-256 of each file that it is read from
    vectors_per_row: int = 1
    has_spans: bool = False
    minimal_pairs: bool = False  # its texts alternate: good, bad
    regions: int = 0  # of each sentence, in an interchange task
    pooling: Pooling | None = None  # overrides the model's pooling
    catalogue_entry: CatalogueEntry | None = None  # how a job builds the rows of a built-in task
    label_names: list[str] = []  # a part or sample of a built-in task may lack some
    label_counts: dict[str, int] | None = None
    test_counts: list[int] | None = None
    warnings: list[str] = []
    rows: TaskRows | None = Field(default=None, exclude=True)  # of other tasks: read while planning, then stored
    probes: list[str] = []  # the names of those that run on it
    suite: str | None = None

    @property
    def target(self) -> Target:
        return "classes" if self.n_classes else "numbers"

    def classes(self, stored: TaskRows) -> list[str]:
        """The name of each class index. The stored rows may be those of an equal task that names them otherwise."""
        return stored.classes if self.catalogue_entry else self.label_names
