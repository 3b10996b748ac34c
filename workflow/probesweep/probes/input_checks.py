"""Properties of a probe's input that can make its score misleading. Each is stored as a column of the scores."""

from typing import Any

import numpy as np

from probesweep.probes.probe_input import Indices, ProbeInput
from probesweep.probes.variance import FEWEST_EFFECTIVE_GROUPS, effective_count

LONG_VECTOR_RATIO = 5  # to the median length


def count_long_vectors(data: ProbeInput) -> int:
    lengths = np.sqrt(np.einsum("ij,ij->i", data.x, data.x))
    # In a bag of words, a long vector is only a long text.
    is_long = lengths > (np.inf if data.prescaled else LONG_VECTOR_RATIO * np.median(lengths))
    return int(is_long.sum())


def describe_input(data: ProbeInput, scored_rows: Indices) -> dict[str, Any]:
    return {
        "effective_groups": effective_count(np.bincount(data.groups[scored_rows])),
        "long_vectors": count_long_vectors(data),
    }


def few_groups_warning(effective_groups: float) -> str:
    return (
        f"The task's groups are so few or so unequal that they count as {effective_groups:.1f} equal ones. With fewer "
        f"than {FEWEST_EFFECTIVE_GROUPS}, intervals and tests are unreliable. Add groups, or shrink the largest."
    )


def long_vectors_warning(count: int) -> str:
    return (
        f"{count:,} of the vectors are over {LONG_VECTOR_RATIO} times as long as the median one. Such vectors can "
        "lower compression even if accuracy stays high. In a causal model they are usually a text's first token, "
        "which `start_token: true` avoids."
    )
