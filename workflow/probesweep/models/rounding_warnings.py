"""Telling the user what `models.rounding` measured. This module does not import torch."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

# Each measurement, after the words that say where it was made.
Measurements = Sequence[tuple[str, Mapping[str, Any]]]

CURES = {
    "bfloat16": "Use `dtype: float32`. If that does not fit, `float16` rounds less, but overflows in some models.",
    "float16": "Use `dtype: float32` if it fits.",
}


def rounding_warning(subject: str, measurements: Measurements) -> str:
    """One warning for a model."""
    dtype = measurements[0][1]["dtype"]
    opening = f"{subject} runs in {dtype}, below the precision of float32."
    return " ".join([opening, *_worst_cases(measurements), CURES[dtype]])


def _worst_cases(measurements: Measurements) -> Iterator[str]:
    of_vectors = [(where, found) for where, found in measurements if "error" in found]
    if of_vectors:
        where, found = max(of_vectors, key=lambda item: item[1]["error"])
        yield (
            f"The rounding error of {found['vectors']} sampled vectors is up to {found['error']:.1%} of their spread "
            f"(layer {found['layer']}{where})."
        )
    of_pairs = [(where, found) for where, found in measurements if "changed" in found]
    if of_pairs:
        where, found = max(of_pairs, key=lambda item: (item[1]["changed"], item[1]["margin_error"]))
        yield (
            f"Rounding changes the verdict of {found['changed']} of {found['pairs']} sampled pairs, and moves their "
            f"margins by {found['margin_error']:.2g} nats on average (the worst case{where})."
        )
    if any("arithmetic_only" in found for _, found in measurements):
        yield "The true error is larger, because the rounding of the weights themselves could not be included."
    for where, found in measurements:
        if "failure" in found:
            yield f"The error was not measured ({found['failure'].rstrip('.')}{where})."
            return
