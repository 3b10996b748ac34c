"""The second paper's heads, scored by cross-validation."""

from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field

from probesweep.errors import ProbesweepError
from probesweep.probes.probe import Size, Tolerance
from probesweep.probes.score import Score
from probesweep.probes.trained import TrainedProbe
from probesweep.study.base import Natural, Positive
from probesweep.tasks.task import Task

if TYPE_CHECKING:
    from probesweep.probes.cell import Cell


class CvProbe(TrainedProbe):
    version = 2
    tolerance = Tolerance(code=0, metric=0.16, shift=1e-3)
    presets: ClassVar = {"cv-simple": {}, "cv-layers": {"depth": 1}}
    makes_code = False

    kind: Literal["cv"] = "cv"
    width: Positive = 128
    depth: Natural = 0
    batch: Positive = 32
    epochs: Positive = 25
    dropout: float = Field(default=0.2, ge=0, lt=1)
    folds: int = Field(default=3, ge=2, le=10)

    def check(self, task: Task) -> list[str]:
        if task.label_counts:
            require_rows_for_folds(self.folds, max(task.label_counts.values()))
        return [f"the probe '{self.name}' makes its own folds and ignores `split`."] if task.test_counts else []

    def seconds(self, size: Size) -> float:
        rows_seen = size.rows * (self.folds - 1) * self.epochs
        # Dropout draws a number for each input.
        return self._training_seconds(size, rows_seen) + 3e-9 * rows_seen * size.width * bool(self.dropout)

    def score(self, cell: "Cell") -> Score:
        from probesweep.probes.cv.fitting import score_cv

        return score_cv(cell, self)


def require_rows_for_folds(folds: int, largest_class: int) -> None:
    if largest_class < folds:
        raise ProbesweepError(
            f"No class has more than {largest_class} rows, which cannot fill {folds} folds. Lower the probe's `folds`."
        )
