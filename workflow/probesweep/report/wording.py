"""The report's statements, and the phrases that they are built from."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

COUNT_SUFFIXES = ((10**12, "T"), (10**9, "B"), (10**6, "M"), (10**3, "k"))


@dataclass(frozen=True)
class Statement:
    """One finding. Its text names the model and the tasks, so that it can be quoted alone."""

    topic: str
    models: list[str]  # one model, or the runs of a family
    tasks: list[str]
    probe: str
    text: str
    positive: bool  # whether it reports that something was found
    details: str = ""  # further sentences, which the report shows and findings.txt leaves out

    @property
    def full_text(self) -> str:
        return f"{self.text} {self.details}".rstrip()


def listed(names: Iterable[str]) -> str:
    """'a', 'a and b', or 'a, b and c'."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def layer_list(layers: Iterable[int]) -> str:
    """'layer 3', or 'layers 0-2, 12'."""
    numbers = sorted(layers)
    firsts = [layer for layer in numbers if layer - 1 not in numbers]
    lasts = [layer for layer in numbers if layer + 1 not in numbers]
    spans = [str(first) if first == last else f"{first}-{last}" for first, last in zip(firsts, lasts, strict=True)]
    return f"layer{'s' if len(numbers) > 1 else ''} {', '.join(spans)}"


def with_interval(value: float, low: float, high: float, pattern: str = "z.2f") -> str:
    """'2.31 [2.10, 2.54]', or the value alone if it has no interval."""
    return f"{value:{pattern}}" if pd.isna(low) else f"{value:{pattern}} [{low:{pattern}}, {high:{pattern}}]"


def short_count(count: float) -> str:
    """A count to three significant digits: 2097152 becomes '2.1M'."""
    rounded = float(f"{count:.3g}")
    for size, suffix in COUNT_SUFFIXES:
        if rounded >= size:
            return f"{rounded / size:g}{suffix}"
    return f"{rounded:zg}"
