"""From vectors and labels to a score."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from probesweep.errors import ProbesweepError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from probesweep.probes.probe import Probe


def _probe(probe: object) -> "Probe":
    from pydantic import TypeAdapter, ValidationError

    from probesweep.probes.kinds import ProbeSpec
    from probesweep.probes.user import UserProbe

    if hasattr(probe, "fit"):
        return UserProbe.of(probe)
    if not isinstance(probe, str | Mapping):
        raise ProbesweepError(f"`probe` is a name, a dictionary of options or a classifier, not {probe!r:.60}.")
    try:
        spec: Probe = TypeAdapter(ProbeSpec).validate_python(
            probe if isinstance(probe, str) else {"name": "probe", **probe}
        )
    except ValidationError as error:
        first = error.errors()[0]
        key = first["ctx"]["key"] if first["type"] == "unknown_key" else ".".join(map(str, first["loc"]))
        raise ProbesweepError(f"probe{key and f'.{key}'}: {first['msg'].removeprefix('Value error, ')}") from error
    if spec.given:
        raise ProbesweepError(
            "`given` needs a study. Here, score layer 0 alone, and then joined to the layer by `hstack`."
        )
    return spec


def score(
    vectors: "ArrayLike",
    labels: "ArrayLike",
    probe: str | Mapping[str, Any] | object = "paper",
    *,
    groups: Sequence[Hashable] | None = None,
    ordered: bool | Sequence[Hashable] | None = False,
    seed: int = 0,
) -> dict[str, Any]:
    """Probe one layer (texts x width); the keys are result columns.

    `probe` is written as in a study, or is a classifier with scikit-learn's interface, which is left unfitted.
    """
    import warnings
    from dataclasses import asdict

    import numpy as np
    from threadpoolctl import threadpool_limits

    from probesweep.probes.arrays import cell_from_arrays

    cell, spec = cell_from_arrays(vectors, labels, groups, ordered, seed), _probe(probe)
    if groups is not None and spec.splits_groups:
        warnings.warn('This probe ignores `groups`. Use {"kind": "mlp", "keep_groups": True}.', stacklevel=2)
    for warning in spec.check_labels(np.bincount(cell.labels).tolist()):
        warnings.warn(warning[0].upper() + warning[1:], stacklevel=2)
    with threadpool_limits(1):
        return asdict(spec.score(cell))
