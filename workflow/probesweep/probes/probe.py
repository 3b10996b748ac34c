"""The base class of all probes. Planning imports this module, so it must not import NumPy."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, model_validator

from probesweep.fingerprint import fingerprint
from probesweep.probes.score import Score
from probesweep.study.base import Name, Positive, Section
from probesweep.tasks.rows import Target
from probesweep.tasks.task import Task

if TYPE_CHECKING:
    from probesweep.probes.fitted import Fitted
    from probesweep.probes.probe_input import Floats, Indices, ProbeInput, Scaling

FOLDS = 5  # of the cross-validation behind a regression's score, and behind `keep_predictions`


def _rising_percentages(portions: tuple[float, ...]) -> tuple[float, ...]:
    is_rising = all(earlier < later for earlier, later in pairwise((0, *portions)))
    if len(portions) < 2 or portions[-1] != 100 or not is_rising:
        raise ValueError("portions must be two or more rising percentages that end with 100, as in [1, 10, 100].")
    return portions


# The percentages of the rows at which the online code's blocks end.
Portions = Annotated[tuple[float, ...], AfterValidator(_rising_percentages)]
PAPER_PORTIONS = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.25, 12.5, 25.0, 50.0, 100.0)


@dataclass(frozen=True)
class Tolerance:
    """How far a score may differ on other hardware: three times the largest change that `make noise` measures."""

    code: float  # the largest log ratio of two codelengths
    metric: float  # the largest difference in accuracy, F1 or kappa
    shift: float  # a mean shift over all cells that is below this counts as rounding
    # If the noise has a long tail, this share of the cells may exceed `code`, up to the two limits that follow.
    outlier_share: float = 0
    outlier_code: float = 0
    outlier_code_near_chance: float = 0


@dataclass(frozen=True)
class ProblemSize:
    """The size of a probe's input, from which its time and memory are estimated."""

    rows: int
    width: int
    classes: int

    @classmethod
    def of(cls, task: Task, width: int) -> "ProblemSize":
        """`width` is the width of one vector. A row may concatenate several."""
        return cls(task.n_rows, width * task.vectors_per_row, task.n_classes or 1)


def input_bytes(task: Task, width: int) -> int:
    """The memory for one layer's stored vectors, and for the copy from which a span task's rows are built."""
    copied_vectors = task.n_rows * task.vectors_per_row if task.has_spans else 0
    return 4 * width * (task.n_vectors + copied_vectors)


class Probe(Section):
    """A subclass is a kind of probe, and its fields are the options that a study can set."""

    # Raise it when the kind's output changes; tests/test_golden.py notices when that is forgotten.
    version: ClassVar[int]
    tolerance: ClassVar[Tolerance]
    presets: ClassVar[dict[str, dict[str, object]]] = {}  # the names that need no `kind`, and their options
    makes_code: ClassVar[bool] = True  # False: it has no codelength, only cross-validated metrics
    linear: ClassVar[bool] = False  # True: it is linear whatever its options are
    random_weights: ClassVar[bool] = False  # True: a seed sets its initial weights as well as the order of the rows

    name: Name
    kind: str
    given: Literal["embedding"] | None = None  # the probe also sees layer 0, and is compared with layer 0 alone
    project: Positive | None = None  # the width of a random projection of the vectors

    @model_validator(mode="after")
    def _check_projection(self) -> Self:
        if self.project and self.given:
            raise ValueError("`project` would mix layer 0 with the probed layer, which `given` compares. Remove one.")
        return self

    @property
    def targets(self) -> tuple[Target, ...]:
        """What it can predict. The first is what it is made for."""
        return ("classes",)

    def suits(self, target: Target) -> bool:
        # `given` compares two codelengths, and a regression has none.
        return target in self.targets and not (self.given and target == "numbers")

    def input_width(self, width: int) -> int:
        return min(self.project or width, width)

    def full_version(self) -> int | str:
        return self.version

    def fingerprint(self) -> str:
        """Options at their default are left out, so that adding an option does not invalidate stored cells."""
        options = self.model_dump(mode="json", exclude={"name", "kind"}, exclude_defaults=True)
        return fingerprint(self.kind, self.full_version(), options)

    @property
    def splits_groups(self) -> bool:
        """Whether the probe may separate the rows of a pair or a `group`. A sentence's spans are never separated."""
        return False

    def check(self, task: Task) -> list[str]:
        """Warnings about using this probe on the task. Raises if the probe cannot score the task."""
        return self.check_labels(list((task.label_counts or {}).values()))

    def check_labels(self, counts: Sequence[int]) -> list[str]:
        """The warnings that need only the number of rows with each label."""
        return []

    @abstractmethod
    def seconds(self, size: ProblemSize) -> float:
        """The estimated time to score one cell on one core."""

    @abstractmethod
    def memory_bytes(self, size: ProblemSize) -> int:
        """The estimated memory to score one cell, in addition to its float32 vectors."""

    def score(self, data: "ProbeInput") -> Score:
        from probesweep.probes.fitting import Fitter
        from probesweep.probes.input_checks import count_long_vectors
        from probesweep.probes.regression import regression_score

        fitter = Fitter(self, data)
        score = regression_score(fitter) if data.target == "numbers" else self.score_classes(fitter.data)
        # A projection standardises the columns, which hides the long vectors but not their harm.
        return replace(score, long_vectors=count_long_vectors(data)) if self.project else score

    @abstractmethod
    def score_classes(self, data: "ProbeInput") -> Score:
        """Here and in `fit`, `data` is already projected."""

    @abstractmethod
    def fit(self, data: "ProbeInput", rows: "Indices") -> "Fitted":
        """One fit to these rows, which come a group at a time, in random order. Only their labels may be read."""


class OptionallyScaledProbe(Probe):
    """A probe that takes the raw vectors, unless `standardize` or `center` is set."""

    standardize: bool = False
    center: bool = False  # subtract the mean vector of all rows

    def inputs(self, data: "ProbeInput") -> "Floats":
        if self.standardize:
            return data.standardized()
        return data.centered() if self.center else data.x

    def input_maps(self, data: "ProbeInput") -> tuple["Scaling", ...]:
        """What `inputs` does, for other vectors."""
        if self.standardize:
            return (data.standardization,)
        return (data.centering,) if self.center else ()
