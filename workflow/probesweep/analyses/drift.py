"""How far a layer has moved between checkpoints.

Each checkpoint leaves a small sketch, and sketches are compared. So vectors can be deleted, and a new checkpoint
redoes nothing of the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from probesweep.analyses.analysis import FLOPS, Analysis
from probesweep.fingerprint import fingerprint
from probesweep.probes.probe import Size, input_bytes
from probesweep.probes.ridge import RidgeProbe
from probesweep.tasks.task import Task

if TYPE_CHECKING:
    from probesweep.probes.source import Source

RIDGE = RidgeProbe(name="ridge")


@dataclass(frozen=True)
class Sketch:
    """The arrays are float16, and empty if all vectors are the same."""

    rows: int
    width: int
    exact: bool
    products: bytes  # of the centred rows with each other: a factor of them if `exact`, or else a tensor sketch
    subspace: bytes  # width x directions, of the ridge probe's weights


@dataclass(frozen=True)
class LayerDrift:
    """Angles are the mean of the principal angles, in degrees."""

    cka_previous: float | None
    cka_final: float | None
    angle_previous: float | None
    angle_final: float | None


class Drift(Analysis):
    name, version, result = "drift", 1, Sketch

    @property
    def fingerprint(self) -> str:
        return fingerprint(super().fingerprint, RIDGE.fingerprint())

    def seconds(self, task: Task, width: int) -> float:
        size = Size.of(task, width)
        return RIDGE.seconds(size) + size.width * (1e7 + 500 * size.rows) / FLOPS

    def memory_bytes(self, task: Task, width: int) -> int:
        return input_bytes(task, width) + RIDGE.memory_bytes(Size.of(task, width))

    def compute(self, source: "Source", layer: int) -> Sketch:
        from probesweep.analyses.sketches import sketch

        return sketch(source.cell(layer))


def drift_along(sketches: Sequence[Sketch | None]) -> list[LayerDrift]:
    """For one task and layer, at a model's checkpoints in the order of training. None is one that has not finished."""
    from probesweep.analyses.sketches import linear_cka, mean_angle

    def compared(one: Sketch | None, other: Sketch | None) -> tuple[float | None, float | None]:
        return (linear_cka(one, other), mean_angle(one, other)) if one and other else (None, None)

    drifts = []
    for previous, current in zip([None, *sketches], sketches, strict=False):
        (cka_previous, angle_previous), (cka_final, angle_final) = (
            compared(current, other) for other in (previous, sketches[-1])
        )
        drifts.append(LayerDrift(cka_previous, cka_final, angle_previous, angle_final))
    return drifts
