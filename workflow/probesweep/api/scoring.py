"""`probesweep.score`: from vectors and labels to a probe's score."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from probesweep.errors import ProbesweepError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from probesweep.probes.probe import Probe
    from probesweep.tasks.rows import Target

DEFAULT_PROBES = {"classes": "paper", "numbers": "ridge"}


def probe_for(probe: object, target: "Target") -> "Probe":
    """None stands for the default probe."""
    spec = _parse_probe(DEFAULT_PROBES[target] if probe is None else probe)
    if not spec.suits(target):
        raise ProbesweepError(f"The probe '{spec.name}' cannot predict {target}. Use `ridge` or your own regressor.")
    return spec


def _parse_probe(probe: object) -> "Probe":
    from pydantic import TypeAdapter, ValidationError

    from probesweep.probes.kinds import ProbeSpec
    from probesweep.probes.user_probe import UserProbe
    from probesweep.study.base import describe_error

    if hasattr(probe, "fit"):
        return UserProbe.of(probe)
    if not isinstance(probe, str | Mapping):
        raise ProbesweepError(f"`probe` must be a name, a dictionary of options or a classifier, not {probe!r:.60}.")
    if isinstance(probe, Mapping) and "name" not in probe and "kind" not in probe:
        raise ProbesweepError('`probe` needs a `kind` or a `name` beside its options, as in {"kind": "ridge"}.')
    entry = probe if isinstance(probe, str) else {"name": "probe", **probe}
    try:
        spec: Probe = TypeAdapter(ProbeSpec).validate_python(entry)
    except ValidationError as error:
        first = error.errors()[0]
        _, problem = describe_error(first | {"loc": ("probe", *first["loc"])})
        raise ProbesweepError(problem) from error
    if spec.given:
        raise ProbesweepError(
            "`given` needs a study. Without one, score layer 0 alone, and compare that with the score of "
            "`np.hstack([vectors[0], vectors[layer]])`."
        )
    return spec


def score(
    vectors: "ArrayLike",
    labels: "ArrayLike",
    probe: str | Mapping[str, Any] | object = None,
    *,
    groups: Sequence[Hashable] | None = None,
    ordered: bool | Sequence[Hashable] | None = False,
    seed: int = 0,
    values: bool = False,
) -> dict[str, Any]:
    """Probe one layer's vectors (texts x width). The result's keys are columns of scores.parquet.

    `probe` is written as in a study file, or is a classifier with scikit-learn's interface. Only copies are fitted.
    With `values=True` the labels are numbers, and the probe is a regression.
    The default probe is `paper` for classes, and `ridge` for numbers.
    """
    import numpy as np
    from threadpoolctl import threadpool_limits

    from probesweep.api.score_arguments import input_from_arrays
    from probesweep.probes.input_checks import few_groups_warning, long_vectors_warning
    from probesweep.probes.variance import FEWEST_EFFECTIVE_GROUPS

    data, _ = input_from_arrays(vectors, labels, groups, ordered, seed, values)
    spec = probe_for(probe, data.target)
    if groups is not None and spec.splits_groups:
        warnings.warn('This probe ignores `groups`. Use {"kind": "mlp", "keep_groups": True}.', stacklevel=2)
    for warning in () if values else spec.check_labels(np.bincount(data.labels).tolist()):
        warnings.warn(warning[0].upper() + warning[1:], stacklevel=2)
    # The workflow's jobs use one thread for each cell. More threads would round differently.
    with threadpool_limits(1):
        result = spec.score(data)
    if result.effective_groups and result.effective_groups < FEWEST_EFFECTIVE_GROUPS:
        warnings.warn(few_groups_warning(result.effective_groups), stacklevel=2)
    if result.long_vectors:
        warnings.warn(long_vectors_warning(result.long_vectors), stacklevel=2)
    return asdict(result)
