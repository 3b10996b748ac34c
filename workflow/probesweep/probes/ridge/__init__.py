"""The ridge probe: an online code in closed form, which a receiver could really decode."""

from typing import TYPE_CHECKING, ClassVar, Literal

from probesweep.probes.probe import PAPER_PORTIONS, Portions, Probe, Size, Tolerance
from probesweep.probes.score import Score

if TYPE_CHECKING:
    from probesweep.probes.cell import Cell

FLOPS = 3e10
OPENINGS_SECONDS = 0.07  # the many small fits behind the interval
PENALTIES = 15
# Rows times classes, beyond which a sample of the groups settles the calibration's three numbers.
CALIBRATION_ENTRIES = 2_000_000


class RidgeProbe(Probe):
    version = 2
    tolerance = Tolerance(code=0.01, metric=0.01, shift=1e-4)  # with room to pick a neighbouring penalty
    presets: ClassVar = {"ridge": {}}
    linear = True

    kind: Literal["ridge"] = "ridge"
    portions: Portions = PAPER_PORTIONS

    def seconds(self, size: Size) -> float:
        sent = [size.rows * portion / 100 for portion in self.portions[:-1]]
        work = sum((3 * max(n, size.width) + 8 * min(n, size.width)) * min(n, size.width) ** 2 for n in sent)
        entries = [n * size.classes for n in sent]
        calibration = sum(3e-6 * min(count, CALIBRATION_ENTRIES) + 4e-8 * count for count in entries)
        return OPENINGS_SECONDS + work / FLOPS + calibration

    def memory_bytes(self, size: Size) -> int:
        entries = size.rows * size.classes
        eigenvectors = 48 * min(size.rows, size.width) * size.width
        return 10**8 + eigenvectors + 8 * PENALTIES * min(entries, CALIBRATION_ENTRIES) + 16 * entries

    def score(self, cell: "Cell") -> Score:
        from probesweep.probes.online_code import decodable_score
        from probesweep.probes.ridge.fitting import RidgePredictor

        return decodable_score(cell, self.portions, RidgePredictor(cell))
