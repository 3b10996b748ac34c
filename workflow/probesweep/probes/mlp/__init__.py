"""The first paper's probe: an online code with a small MLP, stopped early on development rows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Literal

from probesweep.probes.probe import PAPER_PORTIONS, Portions, Size, Tolerance
from probesweep.probes.score import Score
from probesweep.probes.trained import TrainedProbe
from probesweep.study.base import Natural, Positive
from probesweep.tasks.task import Task

if TYPE_CHECKING:
    from probesweep.probes.cell import Cell

USUAL_EPOCHS = 15  # before early stopping, weighted by the size of the portions
FEW_ROWS, RARE_SHARE = 200, 0.1


class MlpProbe(TrainedProbe):
    version = 2
    # Near chance, rounding decides whether a fit takes off. The strays' limits are three times what was seen
    # between an AMD and an Intel processor.
    tolerance = Tolerance(0.15, 0.26, 1e-3, stray_share=0.04, stray_code=0.39, stray_code_near_chance=0.87)
    presets: ClassVar = {"paper": {}}

    kind: Literal["mlp"] = "mlp"
    depth: Natural = 2
    batch: Positive = 20
    epochs: Positive = 40
    patience: Positive = 5
    keep_groups: bool = False
    portions: Portions = PAPER_PORTIONS

    @property
    def splits_groups(self) -> bool:
        return not self.keep_groups

    def check(self, task: Task) -> list[str]:
        warnings = super().check(task)
        # The paper itself splits the minimal pairs that are built in.
        grouped = task.rows and task.sources and len(set(task.rows.groups)) < task.n_rows
        if self.splits_groups and grouped and not task.has_spans:
            warnings.append(
                f"the probe '{self.name}' splits rows at random, as the paper does, and so separates the rows of a "
                "pair or `group`. Set `keep_groups: true` on it to keep them together."
            )
        return warnings

    def check_labels(self, counts: Sequence[int]) -> list[str]:
        rare = sum(counts) - max(counts, default=0)
        if rare >= min(FEW_ROWS, RARE_SHARE * sum(counts)):
            return []
        return [
            f"only {rare} of {sum(counts):,} rows lie outside the commonest label. The probe '{self.name}' stops "
            "training by a tenth of them, and can stay at chance where the vectors hold the labels. "
            "Use `ridge` or `logistic` too."
        ]

    def seconds(self, size: Size) -> float:
        return self._training_seconds(size, 0.8 * size.rows * sum(self.portions) / 100 * min(self.epochs, USUAL_EPOCHS))

    def score(self, cell: "Cell") -> Score:
        from probesweep.probes.mlp.fitting import score_mlp

        return score_mlp(cell, self)
