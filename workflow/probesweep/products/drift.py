"""The analysis `drift`: how far a layer has moved between checkpoints.

Each checkpoint stores a small sketch of each layer, and the sketches are compared when the table is made. So the
vectors can be deleted, and a new checkpoint needs no work on the others.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from probesweep.fingerprint import fingerprint
from probesweep.probes.kinds import RidgeProbe
from probesweep.probes.probe import ProblemSize, input_bytes
from probesweep.products.layer_product import CELL_BYTES, NUMPY_FLOPS, LayerAnalysis
from probesweep.products.product import Cost, Found
from probesweep.products.table_keys import layer_keys

if TYPE_CHECKING:
    from probesweep.probes.layer_inputs import LayerInputs
    from probesweep.products.drift_sketches import Sketch

RIDGE = RidgeProbe(name="ridge")
SKETCH_BYTES = 2**15


@dataclass(frozen=True)
class LayerDrift:
    """Each angle is the mean of the principal angles, in degrees."""

    cka_previous: float | None
    cka_final: float | None
    angle_previous: float | None
    angle_final: float | None


class Drift(LayerAnalysis):
    name = "drift"
    version = 2
    row = LayerDrift

    @classmethod
    def fingerprint(cls) -> str:
        # The sketch holds the ridge probe's weights, so it depends on that probe's version too.
        return fingerprint(super().fingerprint(), RIDGE.fingerprint())

    def layer_cost(self) -> Cost:
        size = ProblemSize.of(self.task, self.width)
        return Cost(
            seconds=RIDGE.seconds(size) + size.width * (1e7 + 500 * size.rows) / NUMPY_FLOPS,
            memory_bytes=input_bytes(self.task, self.width) + RIDGE.memory_bytes(size),
            kept_bytes=CELL_BYTES + SKETCH_BYTES + 2 * size.width * min(size.classes, 16),
        )

    def compute(self, inputs: "LayerInputs", layer: int) -> "Sketch":
        from probesweep.products.drift_sketches import sketch

        return sketch(inputs.probe_input(layer))

    @classmethod
    def table_rows(cls, found: Sequence[Found], study: str) -> list[dict[str, Any]]:
        # Each run's checkpoints are in the order of training.
        runs = defaultdict(list)
        for item in found:
            runs[item.product.checkpoint.model, item.product.task.name].append(item)
        rows = []
        for (_, task), run in runs.items():
            sketches = [_sketches_by_layer(item) for item in run]
            for layer in run[-1].product.layers:
                drifts = drift_along([by_layer.get(layer) for by_layer in sketches])
                for item, by_layer, drift in zip(run, sketches, drifts, strict=True):
                    if layer in by_layer:
                        rows.append(layer_keys(study, item.product.checkpoint, task, layer) | asdict(drift))
        return rows


def _sketches_by_layer(found: Found) -> dict[int, "Sketch"]:
    from probesweep.products.drift_sketches import Sketch

    sketches = {}
    for cell in found.content.to_pylist() if found.content else ():
        layer = cell.pop("layer")
        sketches[layer] = Sketch(**cell)
    return sketches


def drift_along(sketches: Sequence["Sketch | None"]) -> list[LayerDrift]:
    """One layer's drift at each checkpoint. A missing sketch gives None, so that no other stands in for it."""
    from probesweep.products.drift_sketches import linear_cka, mean_angle

    def compare(one: "Sketch | None", other: "Sketch | None") -> tuple[float | None, float | None]:
        return (linear_cka(one, other), mean_angle(one, other)) if one and other else (None, None)

    drifts = []
    previous = None
    for current in sketches:
        cka_previous, angle_previous = compare(current, previous)
        cka_final, angle_final = compare(current, sketches[-1])
        drifts.append(LayerDrift(cka_previous, cka_final, angle_previous, angle_final))
        previous = current
    return drifts
