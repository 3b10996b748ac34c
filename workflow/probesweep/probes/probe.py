"""What every kind of probe declares. Planning imports these, so a kind imports NumPy only when it scores."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import AfterValidator

from probesweep.fingerprint import fingerprint
from probesweep.probes.score import Score
from probesweep.study.base import Name, Section
from probesweep.tasks.task import Task

if TYPE_CHECKING:
    from probesweep.probes.cell import Cell, Floats


def _rising_percentages(portions: tuple[float, ...]) -> tuple[float, ...]:
    if len(portions) < 2 or portions[-1] != 100 or any(a >= b for a, b in pairwise((0, *portions))):
        raise ValueError("portions are two or more rising percentages that end with 100, as in [1, 10, 100].")
    return portions


Portions = Annotated[tuple[float, ...], AfterValidator(_rising_percentages)]
PAPER_PORTIONS = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.25, 12.5, 25.0, 50.0, 100.0)


@dataclass(frozen=True)
class Tolerance:
    """How far other hardware may move a score: three times the largest change that `make noise` measures."""

    code: float  # of the log of a ratio of codelengths
    metric: float  # of a difference in accuracy, F1 or kappa
    shift: float  # a shift that cells share is rounding below this
    # Where the noise has a long tail, this share of the cells may pass `code`, by up to these limits.
    stray_share: float = 0
    stray_code: float = 0
    stray_code_near_chance: float = 0


@dataclass(frozen=True)
class Size:
    """Of the matrix and the labels that a probe is given."""

    rows: int
    width: int
    classes: int

    @classmethod
    def of(cls, task: Task, width: int) -> "Size":
        """`width` is that of one vector; a row may join several."""
        return cls(task.n_rows, width * task.vectors_per_row, task.n_classes)


def input_bytes(task: Task, width: int) -> int:
    """Of a layer as it is read, and of its rows where they are joined from it."""
    return 4 * width * (task.n_vectors + task.has_spans * task.n_rows * task.vectors_per_row)


class Probe(Section):
    # Raise it when the kind's output changes; tests/test_golden.py notices when that is forgotten.
    version: ClassVar[int]
    tolerance: ClassVar[Tolerance]
    presets: ClassVar[dict[str, dict[str, object]]] = {}  # the names that need no `kind`, and their options
    makes_code: ClassVar[bool] = True  # otherwise it has held-out metrics only, from folds of all rows
    linear: ClassVar[bool] = False  # whatever its options
    random_weights: ClassVar[bool] = False  # so its seeds differ by more than the order of the rows

    name: Name
    kind: str
    given: Literal["embedding"] | None = None  # the probe sees layer 0 too, and is set beside layer 0 alone

    def full_version(self) -> int | str:
        return self.version

    def fingerprint(self) -> str:
        """Leaves out the name, and options at their default: a new option must not orphan stored cells."""
        options = self.model_dump(mode="json", exclude={"name", "kind"}, exclude_defaults=True)
        return fingerprint(self.kind, self.full_version(), options)

    @property
    def splits_groups(self) -> bool:
        """Whether the rows of a pair or a `group` may be parted. A sentence's spans never are."""
        return False

    def check(self, task: Task) -> list[str]:
        """What the user may not have meant. It raises if the probe cannot score the task."""
        return self.check_labels(list((task.label_counts or {}).values()))

    def check_labels(self, counts: Sequence[int]) -> list[str]:
        """The same, from the rows of each label alone."""
        return []

    @abstractmethod
    def seconds(self, size: Size) -> float:
        """Of one core, for one cell."""

    @abstractmethod
    def memory_bytes(self, size: Size) -> int:
        """Beyond the float32 matrix that it is given."""

    @abstractmethod
    def score(self, cell: "Cell") -> Score: ...


class RawProbe(Probe):
    """A probe that takes the vectors as they are, unless it is told otherwise."""

    standardize: bool = False
    center: bool = False  # subtract the mean vector of all rows

    def inputs(self, cell: "Cell") -> "Floats":
        return cell.standardized() if self.standardize else cell.centered() if self.center else cell.x
