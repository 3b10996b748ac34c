"""From vectors and labels to a score."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from probesweep.errors import ProbesweepError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def score(
    vectors: "ArrayLike",
    labels: "ArrayLike",
    probe: str | Mapping[str, Any] = "paper",
    *,
    groups: Sequence[Hashable] | None = None,
    ordered: bool | Sequence[Hashable] = False,
    seed: int = 0,
) -> dict[str, Any]:
    """Probe one layer (texts x width). `probe` is written as in a study; the keys are result columns."""
    import warnings
    from dataclasses import asdict

    from pydantic import TypeAdapter, ValidationError
    from threadpoolctl import threadpool_limits

    from probesweep.probes.arrays import cell_from_arrays
    from probesweep.probes.kinds import ProbeSpec

    cell = cell_from_arrays(vectors, labels, groups, ordered, seed)
    try:
        entry = probe if isinstance(probe, str) else {"name": "probe", **probe}
        spec: ProbeSpec = TypeAdapter(ProbeSpec).validate_python(entry)
    except ValidationError as error:
        raise ProbesweepError(f"probe: {error.errors()[0]['msg']}") from error
    if groups is not None and spec.splits_groups:
        warnings.warn('This probe ignores `groups`. Use {"kind": "mlp", "keep_groups": True}.', stacklevel=2)
    with threadpool_limits(1):
        return asdict(spec.score(cell))
