"""The ridge probe: an online code in closed form, which a receiver could really decode."""

from typing import TYPE_CHECKING, ClassVar, Literal

from probesweep.probes.probe import PAPER_PORTIONS, Portions, Probe, Size, Tolerance
from probesweep.probes.score import Score

if TYPE_CHECKING:
    from probesweep.probes.cell import Cell

FLOPS = 3e10


class RidgeProbe(Probe):
    version = 1
    tolerance = Tolerance(code=0.01, metric=0.01, shift=1e-4)  # with room to pick a neighbouring penalty
    presets: ClassVar = {"ridge": {}}
    linear = True

    kind: Literal["ridge"] = "ridge"
    portions: Portions = PAPER_PORTIONS

    def seconds(self, size: Size) -> float:
        sent = [size.rows * portion / 100 for portion in self.portions[:-1]]
        work = sum((3 * max(n, size.width) + 8 * min(n, size.width)) * min(n, size.width) ** 2 for n in sent)
        return work / FLOPS + 1e-5 * size.rows * size.classes

    def memory_bytes(self, size: Size) -> int:
        return 28 * size.rows * size.width + 32 * min(size.rows, size.width) ** 2 + 1000 * size.rows * size.classes

    def score(self, cell: "Cell") -> Score:
        from probesweep.probes.ridge.fitting import score_ridge

        return score_ridge(cell, self)
