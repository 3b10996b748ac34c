"""The logistic probe: a decodable online code, with its penalty chosen from the labels already sent."""

from typing import TYPE_CHECKING, ClassVar, Literal

from probesweep.probes.probe import PAPER_PORTIONS, Portions, Probe, Size, Tolerance
from probesweep.probes.score import Score

if TYPE_CHECKING:
    from probesweep.probes.cell import Cell


class LogisticProbe(Probe):
    version = 1
    tolerance = Tolerance(code=0.05, metric=0.02, shift=1e-3)
    presets: ClassVar = {"logistic": {}}
    linear = True

    kind: Literal["logistic"] = "logistic"
    portions: Portions = PAPER_PORTIONS

    def seconds(self, size: Size) -> float:
        return 0.02 + size.rows * (size.width * (1.5e-8 + 3e-9 * size.classes) + 1e-6 * size.classes)

    def memory_bytes(self, size: Size) -> int:
        return 4 * size.rows * size.width + 40 * size.rows * size.classes + 100 * size.width * size.classes

    def score(self, cell: "Cell") -> Score:
        from probesweep.probes.logistic.fitting import LogisticPredictor
        from probesweep.probes.online_code import decodable_score

        # A lucky penalty lasts beyond the opening, where repeats would not see it. So its interval needs several seeds.
        return decodable_score(cell, self.portions, LogisticPredictor(cell), repeats=False)
