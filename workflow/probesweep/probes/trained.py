"""What the kinds that train a network share."""

from itertools import pairwise

from pydantic import Field

from probesweep.probes.probe import RawProbe, Size
from probesweep.study.base import Natural, Positive

FLOPS = 5e10


class TrainedProbe(RawProbe):
    random_weights = True

    width: Positive | None = None  # a quarter of the vector's width
    depth: Natural
    learning_rate: float = Field(default=1e-3, gt=0)
    batch: Positive
    epochs: Positive

    def layer_sizes(self, inputs: int, classes: int) -> list[int]:
        return [inputs, *[self.width or max(inputs // 4, 1)] * self.depth, classes]

    def _parameters(self, size: Size) -> int:
        return sum(inputs * outputs for inputs, outputs in pairwise(self.layer_sizes(size.width, size.classes)))

    def _training_seconds(self, size: Size, rows_seen: float) -> float:
        # Adam's pass over the weights costs about as much as ten more rows in the batch.
        flops_per_row = 4 * self._parameters(size) * (1 + 10 / self.batch)
        return 0.02 + rows_seen * (flops_per_row / FLOPS + 2e-9 * size.width)

    def memory_bytes(self, size: Size) -> int:
        return 12 * size.rows * size.width + 24 * size.rows * size.classes + 24 * self._parameters(size)
