"""How far a layer's vectors lie from the origin, how many directions they use, and how alike they are."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from probesweep.analyses.analysis import FLOPS, Analysis
from probesweep.probes.probe import Size
from probesweep.tasks.task import Task

if TYPE_CHECKING:
    from probesweep.probes.source import Source


@dataclass(frozen=True)
class LayerGeometry:
    """Null where a value is undefined, as the offset is when all vectors are the same."""

    offset: float | None  # the mean's length, over the root mean square distance from it
    effective_rank: float | None  # Roy and Vetterli's, of the centred vectors
    mean_cosine: float | None  # over all pairs of different rows


class Geometry(Analysis):
    name, version, result = "geometry", 1, LayerGeometry

    def seconds(self, task: Task, width: int) -> float:
        size = Size.of(task, width)
        rank = min(size.rows, size.width)
        return (size.rows * size.width * (rank + 300) + 4 * rank**3) / FLOPS

    def compute(self, source: "Source", layer: int) -> LayerGeometry:
        import numpy as np

        from probesweep.probes.cell import chunks

        x = source.vectors(layer)
        mean, parts = x.mean(axis=0, dtype=np.float64), chunks(len(x), x.shape[1], 2**22)
        directions, pointing = np.zeros(x.shape[1]), 0
        for part in parts:
            lengths = np.linalg.norm(rows := x[part].astype(np.float64), axis=1)
            directions += (1 / lengths[lengths > 0]) @ rows[lengths > 0]
            pointing += int((lengths > 0).sum())
        mean_cosine = float(directions @ directions - pointing) / (pointing * (pointing - 1)) if pointing > 1 else None

        if len(x) <= x.shape[1]:
            gram = (centred := x - mean) @ centred.T
        else:
            gram = sum((centred := x[part] - mean).T @ centred for part in parts)
        length, spread = float(np.linalg.norm(mean)), float(np.sqrt(np.trace(gram) / len(x)))
        # What varies by float32 rounding alone is constant.
        if spread <= 1e-6 * length:
            return LayerGeometry(None, None, mean_cosine)
        squares = np.linalg.eigvalsh(gram)
        singular_values = np.sqrt(squares[squares > 1e-14 * squares[-1]])
        shares = singular_values / singular_values.sum()
        return LayerGeometry(length / spread, float(np.exp(-shares @ np.log(shares))), mean_cosine)
