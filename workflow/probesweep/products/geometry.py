"""The analysis `geometry`: how far a layer's vectors lie from the origin, and how many directions they use."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from probesweep.probes.probe import ProblemSize, input_bytes
from probesweep.products.layer_product import CELL_BYTES, NUMPY_FLOPS, LayerAnalysis
from probesweep.products.product import Cost

if TYPE_CHECKING:
    from probesweep.probes.layer_inputs import LayerInputs
    from probesweep.probes.probe_input import Floats


@dataclass(frozen=True)
class LayerGeometry:
    """A value is None where it is undefined, as the offset is when all vectors are the same."""

    offset: float | None  # the mean's length, over the root mean square distance from it
    effective_rank: float | None  # Roy and Vetterli's, of the centred vectors
    mean_cosine: float | None  # over all pairs of different rows


class Geometry(LayerAnalysis):
    name = "geometry"
    version = 1
    row = LayerGeometry

    def layer_cost(self) -> Cost:
        size = ProblemSize.of(self.task, self.width)
        rank = min(size.rows, size.width)
        seconds = (size.rows * size.width * (rank + 300) + 4 * rank**3) / NUMPY_FLOPS
        return Cost(seconds, input_bytes(self.task, self.width) + 10**8 + 32 * rank * size.width, CELL_BYTES)

    def compute(self, inputs: "LayerInputs", layer: int) -> LayerGeometry:
        return geometry_of(inputs.vectors(layer))


def geometry_of(vectors: "Floats") -> LayerGeometry:
    import numpy as np

    from probesweep.probes.probe_input import chunks

    rows, width = vectors.shape
    parts = chunks(rows, width, 2**22)

    # The sum of all cosines is the squared length of the sum of the unit vectors.
    unit_sum = np.zeros(width)
    nonzero = 0
    for part in parts:
        block = vectors[part].astype(np.float64)
        lengths = np.linalg.norm(block, axis=1)
        unit_sum += (1 / lengths[lengths > 0]) @ block[lengths > 0]
        nonzero += int((lengths > 0).sum())
    mean_cosine = float(unit_sum @ unit_sum - nonzero) / (nonzero * (nonzero - 1)) if nonzero > 1 else None

    mean = vectors.mean(axis=0, dtype=np.float64)
    if rows <= width:
        centred = vectors - mean
        gram = centred @ centred.T
    else:
        gram = np.zeros((width, width))
        for part in parts:
            centred = vectors[part] - mean
            gram += centred.T @ centred
    length = float(np.linalg.norm(mean))
    spread = float(np.sqrt(np.trace(gram) / rows))
    # Vectors that differ only by float32 rounding count as the same.
    if spread <= 1e-6 * length:
        return LayerGeometry(None, None, mean_cosine)
    squares = np.linalg.eigvalsh(gram)
    singular_values = np.sqrt(squares[squares > 1e-14 * squares[-1]])
    shares = singular_values / singular_values.sum()
    return LayerGeometry(length / spread, float(np.exp(-shares @ np.log(shares))), mean_cosine)
